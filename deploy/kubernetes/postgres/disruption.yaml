apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: spangate
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: spangate
