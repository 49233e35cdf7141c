apiVersion: 1
datasources:
  - name: Prometheus
    uid: prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    isDefault: true
    jsonData:
      timeInterval: 5s # the scrape interval
      exemplarTraceIdDestinations:
        - name: task
          url: http://localhost:4318/tasks/$${__value.raw:percentencode}
          urlDisplayLabel: Open the task
