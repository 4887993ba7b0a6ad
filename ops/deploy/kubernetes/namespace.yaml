apiVersion: v1
kind: Namespace
metadata:
  name: runfleet
  labels:
    # The workers are not privileged, but the baseline standard refuses SYS_ADMIN.
    pod-security.kubernetes.io/enforce: privileged
