# One durable Redis: calls wait while it restarts. For Sentinel or Cluster, see docs/reference/redis.md.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: cohortd-redis
spec:
  serviceName: cohortd-redis
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: cohortd-redis}
  template:
    metadata:
      labels: {app.kubernetes.io/name: cohortd-redis}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:7.2
          args: [
            redis-server, --appendonly, "yes", --appendfsync, always, --save, "", --maxmemory-policy, noeviction,
            --maxmemory, 2gb, --requirepass, $(REDISCLI_AUTH),
          ]
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: cohortd-redis, key: REDIS_PASSWORD}
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            exec:
              command: [sh, -c, redis-cli ping | grep -q PONG]
            periodSeconds: 2
            timeoutSeconds: 5
          resources: # rewriting the log forks, which can double the memory
            requests: {cpu: 500m, memory: 2Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: cohortd-redis
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: cohortd-redis}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: cohortd-redis
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: cohortd-redis}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchExpressions:
              - {key: app.kubernetes.io/name, operator: In, values: [cohortd, cohortd-learner]}
      ports:
        - {port: 6379}
