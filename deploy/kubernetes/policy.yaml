# The policy's workers. For a plugin, copy this file and give it its own image, target and credentials.
apiVersion: apps/v1
kind: Deployment
metadata: {name: policy}
spec:
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app: policy}
  template:
    metadata:
      labels: {app: policy}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: policy}
      containers:
        - name: policy
          image: bus-middleware
          args: [worker, /etc/busmw/busmw.yaml, --alive-file, /tmp/alive]
          envFrom:
            - configMapRef: {name: bus}
          # The worker touches the file each second, once it has registered.
          startupProbe:
            exec: &alive
              command: [sh, -c, "find /tmp/alive -newermt '-10 seconds' | grep -q ."]
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            exec: *alive
          livenessProbe:
            exec: *alive
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: policy, mountPath: /etc/busmw, readOnly: true}
            - {name: credentials, mountPath: /run/busmw, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: policy
          configMap: {name: policy}
        - name: credentials
          secret: {secretName: plugin-policy}
        - name: scratch
          emptyDir: {}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: policy}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: policy}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: policy}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: policy}
  minReplicas: 2
  maxReplicas: 32
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
