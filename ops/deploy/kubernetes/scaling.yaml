apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: runfleet-worker
spec:
  scaleTargetRef: {name: runfleet-worker}
  minReplicaCount: 1
  # The request topic's partitions. One more worker would get none.
  maxReplicaCount: 48
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Each step moves partitions, and repeats the unguarded runs that take over 25 s more.
        scaleDown:
          stabilizationWindowSeconds: 600
          policies:
            - {type: Pods, value: 1, periodSeconds: 120}
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: kafka.kafka.svc:9092
        consumerGroup: runfleet
        topic: runfleet.requests
        lagThreshold: "100"
        offsetResetPolicy: earliest
        allowIdleConsumers: "false"
