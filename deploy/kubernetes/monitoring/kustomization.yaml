# The ServiceMonitor, rules and dashboards. They need the Prometheus Operator's kinds.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: spangate
resources: [../../grafana, ../../prometheus]
