brokers: [kafka.kafka.svc:9092] # Also in scaling.yaml.
redis_url: redis://redis.redis.svc:6379
audit_key: /etc/runfleet/keys/audit.key
trust: [/etc/runfleet/keys/publisher.key.pub]

strictness: strict
# Runs start only as they fit the container's memory. With this ceiling, all slots can fill.
slots: 4
ceiling: {memory_mb: 768, cpu_cores: 1}
# With a ceiling of timeout_seconds above 3600, raise terminationGracePeriodSeconds by as much.

metrics_listen: 0.0.0.0:9464
log_format: json
