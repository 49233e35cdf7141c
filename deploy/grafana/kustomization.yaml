apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
configMapGenerator:
  - name: spangate-dashboards
    files: [dashboards/pipeline.json, dashboards/rollout.json, dashboards/tools.json]
    options:
      disableNameSuffixHash: true
      labels:
        grafana_dashboard: "1" # for the sidecar of Grafana's Helm chart
