apiVersion: v1
kind: Namespace
metadata:
  name: busmw
  labels:
    pod-security.kubernetes.io/enforce: restricted
