apiVersion: v1
kind: Service
metadata: {name: service}
spec:
  selector: {app: service}
  ports:
    - {name: http, port: 7411}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: service}
spec:
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app: service}
  template:
    metadata:
      labels: {app: service}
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
            matchLabels: {app: service}
      containers:
        - name: service
          image: bus-middleware
          args: [serve, /etc/busmw/busmw.yaml, --host, 0.0.0.0, --port, "7411"]
          envFrom:
            - configMapRef: {name: bus}
          ports:
            - {name: http, containerPort: 7411}
          startupProbe:
            httpGet: {path: /healthz, port: 7411}
            periodSeconds: 2
            failureThreshold: 30
          readinessProbe:
            httpGet: {path: /readyz, port: 7411}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: 7411}
          lifecycle:
            # Goes on answering until the Service has stopped sending it requests.
            preStop:
              exec: {command: [sleep, "5"]}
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
          secret: {secretName: service}
        - name: scratch
          emptyDir: {}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: service}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: service}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: service}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: service}
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 60}
