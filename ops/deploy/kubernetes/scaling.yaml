apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: runfleet-worker
spec:
  scaleTargetRef: {name: runfleet-worker}
  # The figure comes from the workers, so one has to run.
  minReplicaCount: 1
  # The request topic's partitions. One more worker would get none.
  maxReplicaCount: 48
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # New workers need time to take partitions and to show in the figure.
        scaleUp:
          policies:
            - {type: Percent, value: 100, periodSeconds: 90}
        # Each step moves partitions, and repeats the unguarded runs that take over 25 s more.
        scaleDown:
          stabilizationWindowSeconds: 600
          policies:
            - {type: Pods, value: 1, periodSeconds: 120}
  triggers:
    # Each worker reports how many workers its partitions could keep busy, so the sum is the size of
    # the fleet. Kafka's lag would also count records that wait for a key, a limit, a time or a pause.
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        query: avg_over_time(sum(runfleet_workers_wanted{job="runfleet"})[1m:15s])
        threshold: "1"
        # Without metrics the fleet keeps its size.
        ignoreNullValues: "false"
