apiVersion: apps/v1
kind: Deployment
metadata:
  name: spangate
spec:
  replicas: 3
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    spec:
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: spangate
      containers:
        - name: spangate
          env:
            - name: SPANGATE_DATABASE
              valueFrom:
                secretKeyRef: {name: spangate-database, key: url}
          lifecycle:
            preStop: # until the Service has stopped sending requests here
              exec: {command: [sleep, "5"]}
          volumeMounts:
            - {$patch: delete, mountPath: /var/lib/spangate}
      volumes:
        - {$patch: delete, name: data}
