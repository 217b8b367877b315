# Three NATS nodes, two services, the policy's workers and a trace viewer. In this folder:
#   export BUSMW_USER=$(id -u):$(id -g)
#   docker compose run --rm --build roles
#   docker compose up --detach --scale policy=4
name: busmw

x-image: &image
  image: bus-middleware:0.1.0
  build: {context: .., dockerfile: deploy/Dockerfile}
  # Credentials files can be read by their owner alone.
  user: ${BUSMW_USER:?set BUSMW_USER to your uid:gid}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-environment: &environment
  BUSMW_URL: tls://nats-1:4222,tls://nats-2:4222,tls://nats-3:4222
  BUSMW_CREDS: /run/secrets/credentials
  BUSMW_TLS_CA: /run/secrets/ca.pem
  BUSMW_HOME: /tmp/busmw
  # Jaeger takes no metrics.
  OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: http://traces:4318/v1/traces

x-part: &part
  <<: *image
  init: true
  restart: unless-stopped
  stop_grace_period: 40s
  environment: *environment
  # A folder and not a file, so that an editor's rename is seen.
  volumes: ["./policy:/etc/busmw:ro"]
  depends_on:
    nats-1: {condition: service_healthy}
    nats-2: {condition: service_healthy}
    nats-3: {condition: service_healthy}

x-service: &service
  <<: *part
  command: [serve, /etc/busmw/busmw.yaml, --host, 0.0.0.0, --port, "7411"]
  # The home must outlast a power cut: its marks are how a service notices that NATS has lost writes.
  environment: {<<: *environment, BUSMW_HOME: /var/lib/busmw}
  volumes: ["./policy:/etc/busmw:ro", "./home:/var/lib/busmw"]
  secrets: [{source: service, target: credentials}, {source: ca, target: ca.pem}]
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:7411/readyz')"]
    interval: 10s
    start_period: 40s

x-nats-environment: &nats-environment
  NATS_LISTEN: 0.0.0.0:4222
  NATS_CLUSTER_LISTEN: 0.0.0.0:6222
  NATS_MONITOR: 127.0.0.1:8222
  NATS_STORE: /data
  NATS_CERTIFICATE: /etc/nats/roles/nats.pem
  NATS_CA: /etc/nats/roles/ca.pem

# A folder, so that a reload sees who is revoked, and a renewed certificate. The authority's key is not in it.
x-roles: &roles ./roles:/etc/nats/roles:ro

x-nats: &nats
  image: nats:2.15-alpine
  command: [nats-server, --config, /etc/nats/cluster.conf]
  restart: unless-stopped
  secrets:
    - {source: cluster, target: /etc/nats/cluster.conf}
    - {source: nats, target: /etc/nats/nats.conf}
    - {source: account, target: /etc/nats/account.conf}
    - {source: routes, target: /etc/nats/routes.conf}
    - {source: tls, target: /etc/nats/tls.conf}
  healthcheck:
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]
    interval: 2s
    start_period: 30s

services:
  roles:
    <<: *image
    profiles: [tools]
    command: [roles, /deploy/roles, --tls, --peer, "nats-1:6222", --peer, "nats-2:6222", --peer, "nats-3:6222"]
    volumes: [".:/deploy"]

  # For example: docker compose run --rm operator status
  operator:
    <<: *image
    profiles: [tools]
    command: [status]
    environment: *environment
    secrets: [{source: operator, target: credentials}, {source: ca, target: ca.pem}]

  nats-1:
    <<: *nats
    environment: {<<: *nats-environment, NATS_NAME: nats-1}
    volumes: ["nats-1:/data", *roles]
    ports: ["127.0.0.1:4222:4222"]
  nats-2:
    <<: *nats
    environment: {<<: *nats-environment, NATS_NAME: nats-2}
    volumes: ["nats-2:/data", *roles]
    ports: ["127.0.0.1:4223:4222"]
  nats-3:
    <<: *nats
    environment: {<<: *nats-environment, NATS_NAME: nats-3}
    volumes: ["nats-3:/data", *roles]
    ports: ["127.0.0.1:4224:4222"]

  service-1:
    <<: *service
    ports: ["127.0.0.1:7411:7411"]
  service-2:
    <<: *service
    ports: ["127.0.0.1:7412:7411"]

  policy:
    <<: *part
    command: [worker, /etc/busmw/busmw.yaml, --alive-file, /tmp/alive]
    secrets: [{source: policy, target: credentials}, {source: ca, target: ca.pem}]
    deploy: {replicas: 2}
    healthcheck:
      test: [CMD, sh, -c, "find /tmp/alive -newermt '-10 seconds' | grep -q ."]
      interval: 10s
      start_period: 40s

  traces:
    image: jaegertracing/all-in-one:1.62.0
    restart: unless-stopped
    environment: {MEMORY_MAX_TRACES: "50000"}
    ports: ["127.0.0.1:16686:16686"]

secrets:
  cluster: {file: ./cluster.conf}
  nats: {file: ./roles/nats.conf}
  account: {file: ./compose-account.conf}
  routes: {file: ./roles/routes.conf}
  tls: {file: ./roles/tls.conf}
  ca: {file: ./roles/ca.pem}
  service: {file: ./roles/service.json}
  operator: {file: ./roles/operator.json}
  policy: {file: ./roles/plugin-policy.json}

volumes:
  nats-1:
  nats-2:
  nats-3:
