# In this folder:
#   busmw roles roles --peer nats-0.nats:6222 --peer nats-1.nats:6222 --peer nats-2.nats:6222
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
      - BUSMW_URL=nats://nats-0.nats:4222,nats://nats-1.nats:4222,nats://nats-2.nats:4222
      - BUSMW_CREDS=/run/busmw/credentials
      - BUSMW_HOME=/tmp/busmw
  - name: policy
    files: [policy/busmw.yaml]
    # Keeps its name, so that an edit is reloaded in place and restarts nothing.
    options: {disableNameSuffixHash: true}
secretGenerator:
  # Its name follows its content, so applying a change of users restarts the nodes, one at a time.
  - name: nats
    files: [cluster.conf, roles/nats.conf, roles/account.conf, roles/routes.conf]
  - name: service
    files: [credentials=roles/service.json]
  - name: plugin-policy
    files: [credentials=roles/plugin-policy.json]
