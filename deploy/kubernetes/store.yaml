# One Valkey server, open to the proxy's pods alone. To use a managed one, drop this file and set STORE_URL.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: beaver-store
spec:
  serviceName: beaver-store
  selector:
    matchLabels: {app: beaver-store}
  template:
    metadata:
      labels: {app: beaver-store}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: valkey
          image: valkey/valkey:8.1-alpine
          args: [valkey-server, --appendonly, "yes"]
          ports:
            - {name: redis, containerPort: 6379}
          volumeMounts:
            - {name: data, mountPath: /data}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          readinessProbe:
            exec:
              command: [valkey-cli, ping]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: beaver-store
spec:
  selector: {app: beaver-store}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: beaver-store
spec:
  podSelector:
    matchLabels: {app: beaver-store}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: beaver}
