apiVersion: 1
providers:
  - name: spangate
    folder: spangate
    type: file
    options:
      path: /etc/grafana/dashboards
