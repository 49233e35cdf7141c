# Replace READ_TOKEN with a token of the role read. Flagger sends it as basic authentication.
# kustomization.yaml fills in each candidate and baseline. See docs/rollback.md.
apiVersion: flagger.app/v1beta1
kind: Canary
metadata:
  name: payments-agent
spec:
  targetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: payments-agent
  service:
    port: 8080
  analysis:
    interval: 30s
    threshold: 5  # failed checks before a rollback, which is how a dead gate ends a release
    stepWeight: 10
    maxWeight: 30
    webhooks:
      - name: spangate-rollback
        type: rollback
        url: http://flagger:READ_TOKEN@spangate.spangate:4318/api/v1/flagger/rollback
        metadata: {candidate: "", baseline: ""}
      - name: spangate-rollout
        type: rollout
        url: http://flagger:READ_TOKEN@spangate.spangate:4318/api/v1/flagger/rollout
        metadata: {candidate: "", baseline: ""}
      - name: spangate-confirm-traffic-increase
        type: confirm-traffic-increase
        url: http://flagger:READ_TOKEN@spangate.spangate:4318/api/v1/flagger/confirm-traffic-increase
        metadata: {candidate: "", baseline: ""}
      - name: spangate-confirm-promotion
        type: confirm-promotion
        url: http://flagger:READ_TOKEN@spangate.spangate:4318/api/v1/flagger/confirm-promotion
        metadata: {candidate: "", baseline: ""}
