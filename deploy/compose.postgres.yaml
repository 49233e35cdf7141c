# Three workers on PostgreSQL:
# docker compose -f deploy/compose.yaml -f deploy/compose.postgres.yaml up --build
x-on-postgres: &on-postgres
  environment:
    SPANGATE_DATABASE: postgresql://spangate:demo-only@postgres/spangate
  depends_on:
    postgres: {condition: service_healthy}

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: spangate
      POSTGRES_PASSWORD: demo-only
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, spangate]
      interval: 2s
      retries: 30

  spangate: *on-postgres

  # Only one container can have the published port. The others share its name, by which Prometheus finds them.
  worker:
    <<: *on-postgres
    extends: {file: compose.yaml, service: spangate}
    ports: !reset []
    deploy: {replicas: 2}
    networks:
      default: {aliases: [spangate]}

volumes:
  postgres:
