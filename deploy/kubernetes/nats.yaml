apiVersion: v1
kind: Service
metadata: {name: nats}
spec:
  clusterIP: None
  # The nodes must find each other before any of them is ready.
  publishNotReadyAddresses: true
  selector: {app: nats}
  ports:
    - {name: client, port: 4222}
    - {name: cluster, port: 6222}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: nats}
spec:
  serviceName: nats
  replicas: 3
  podManagementPolicy: Parallel
  # Lets a restarted node catch up before the next one goes.
  minReadySeconds: 10
  selector:
    matchLabels: {app: nats}
  template:
    metadata:
      labels: {app: nats}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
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
            matchLabels: {app: nats}
      containers:
        - name: nats
          image: nats:2.15-alpine
          command: [nats-server, --config, /etc/nats/cluster.conf]
          env:
            - name: NATS_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - {name: NATS_LISTEN, value: "0.0.0.0:4222"}
            - {name: NATS_CLUSTER_LISTEN, value: "0.0.0.0:6222"}
            - {name: NATS_MONITOR, value: "0.0.0.0:8222"}
            - {name: NATS_STORE, value: /data}
            - {name: NATS_CERTIFICATE, value: /etc/nats/nats.pem}
            - {name: NATS_CA, value: /etc/nats/ca.pem}
          startupProbe:
            httpGet: {path: /healthz, port: 8222}
            periodSeconds: 5
            failureThreshold: 120
          # Decisions need no JetStream leader, so a node stays ready through an election.
          readinessProbe:
            httpGet: {path: "/healthz?js-server-only=true", port: 8222}
          livenessProbe:
            tcpSocket: {port: 8222}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/nats, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - name: config
          secret: {secretName: nats}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: nats}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: nats}
---
# Anyone may reach the client port, where credentials decide. Only the nodes may reach the others.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: nats}
spec:
  podSelector:
    matchLabels: {app: nats}
  ingress:
    - ports: [{port: 4222}]
    - ports: [{port: 6222}]
      from:
        - podSelector:
            matchLabels: {app: nats}
