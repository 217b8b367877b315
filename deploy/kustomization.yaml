# In this folder:
#   busmw roles roles --tls --peer nats-0.nats:6222 --peer nats-1.nats:6222 --peer nats-2.nats:6222 \
#     --tls-name '*.nats.busmw' --tls-name service.busmw
#   kubectl apply -k .
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: busmw
resources:
  - kubernetes/namespace.yaml
  - kubernetes/nats.yaml
  - kubernetes/service.yaml
  - kubernetes/policy.yaml
images:
  - name: bus-middleware
    newName: bus-middleware # where you pushed it
    newTag: 0.1.0
configMapGenerator:
  - name: bus
    literals:
      - BUSMW_URL=tls://nats-0.nats:4222,tls://nats-1.nats:4222,tls://nats-2.nats:4222
      - BUSMW_CREDS=/run/busmw/credentials
      - BUSMW_TLS_CA=/run/busmw/ca.pem
      - BUSMW_HOME=/tmp/busmw
  - name: policy
    files: [policy/busmw.yaml]
    # Keeps its name, so that an edit is reloaded in place and restarts nothing.
    options: {disableNameSuffixHash: true}
secretGenerator:
  # Its name follows its content, so applying a change of users or certificates restarts the nodes, one at a time.
  - name: nats
    files:
      - cluster.conf
      - roles/nats.conf
      - roles/account.conf
      - roles/routes.conf
      - roles/tls.conf
      - roles/nats.pem
      - roles/ca.pem
  - name: proxy
    files: [proxy.conf, roles/proxy.pem]
  - name: service
    files: [credentials=roles/service.json, roles/ca.pem]
  - name: plugin-policy
    files: [credentials=roles/plugin-policy.json, roles/ca.pem]
