apiVersion: apps/v1
kind: Deployment
metadata:
  name: runfleet-worker
spec:
  # KEDA sets the number of replicas.
  selector:
    matchLabels: {app.kubernetes.io/name: runfleet-worker}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: runfleet-worker}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      # A worker hands its partitions over, and ends when its last guarded run does: after at most
      # 3,600 s for the run, 1,800 s for its files and 60 s for the rest.
      terminationGracePeriodSeconds: 5460
      automountServiceAccountToken: false
      # A Service named runfleet-something would otherwise set RUNFLEET_* variables.
      enableServiceLinks: false
      containers:
        - name: worker
          image: runfleet
          args: [--config=/etc/runfleet/settings/runfleet.yaml]
          ports:
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 4Gi}
          # These are the launcher's. The worker becomes the user runfleet, and runs have none.
          securityContext:
            runAsUser: 0
            privileged: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [CHOWN, DAC_OVERRIDE, FOWNER, KILL, NET_ADMIN, SETGID, SETPCAP, SETUID, SYS_ADMIN, SYS_CHROOT]
            seccompProfile: {type: Unconfined} # The default forbids pivot_root.
            appArmorProfile: {type: Unconfined} # The default forbids mount.
          volumeMounts:
            - {name: settings, mountPath: /etc/runfleet/settings, readOnly: true}
            - {name: keys, mountPath: /etc/runfleet/keys, readOnly: true}
            - {name: state, mountPath: /var/lib/runfleet}
            - {name: tmp, mountPath: /tmp}
            - {name: uids, mountPath: /run/runfleet}
          env:
            # The worker refuses a folder that everyone may write to, as an emptyDir is.
            - {name: RUNFLEET_STATE_DIR, value: /var/lib/runfleet/state}
      volumes:
        - name: settings
          configMap: {name: runfleet-settings}
        - name: keys
          secret: {secretName: runfleet-keys, defaultMode: 256} # 0400
        - name: state
          emptyDir: {sizeLimit: 8Gi}
        - name: tmp
          emptyDir: {sizeLimit: 1Gi}
        # Only locks, so that no two runs on a node get the same user id.
        - name: uids
          hostPath: {path: /run/runfleet, type: DirectoryOrCreate}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: runfleet-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: runfleet-worker}
