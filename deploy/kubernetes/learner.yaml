# Trains the policies of rl_crp and ensac. Leave it out if no job uses them.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cohortd-learner
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: cohortd-learner}
  template:
    metadata:
      labels: {app.kubernetes.io/name: cohortd-learner}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: learner
          image: cohortd-learner
          env:
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: cohortd-redis, key: REDIS_PASSWORD}
            - {name: COHORTD_REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@cohortd-redis:6379"}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: scratch, emptyDir: {}}
