apiVersion: v1
kind: Service
metadata: {name: service}
spec:
  selector: {app: service}
  ports:
    - {name: https, port: 7443}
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
        - name: proxy
          image: nginx:1.28-alpine
          command: [nginx, -c, /etc/proxy/proxy.conf]
          ports:
            - {name: https, containerPort: 7443}
          readinessProbe:
            httpGet: {path: /healthz, port: 7443, scheme: HTTPS}
            periodSeconds: 2
          livenessProbe:
            tcpSocket: {port: 7443}
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            requests: {cpu: 50m, memory: 32Mi}
            limits: {memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: proxy, mountPath: /etc/proxy, readOnly: true}
            - {name: proxy-scratch, mountPath: /tmp}
      volumes:
        - name: proxy
          secret: {secretName: proxy}
        - name: proxy-scratch
          emptyDir: {}
        - name: policy
          configMap: {name: policy}
        - name: credentials
          secret: {secretName: service}
        - name: scratch
          emptyDir: {}
---
# Other pods reach the API through the proxy alone. The kubelet's probes come from the node, which is always let in.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: service}
spec:
  podSelector:
    matchLabels: {app: service}
  ingress:
    - ports: [{port: 7443}]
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
