# A whole fleet on one machine, to try Runfleet: one broker, one Redis, no TLS.
#
#   docker compose -f ops/deploy/compose.yaml up --build --scale worker=2
#   docker compose -f ops/deploy/compose.yaml run --rm cli submit text-stats --input '{"text": "to be"}' --wait
x-runfleet: &runfleet
  image: runfleet
  environment:
    RUNFLEET_BROKERS: kafka:19092
    RUNFLEET_REDIS_URL: redis://redis:6379

services:
  kafka:
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,FLEET://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,FLEET://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,FLEET:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: FLEET
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "localhost:19092", --list]
      interval: 10s
      timeout: 30s
      retries: 12

  redis:
    image: redis:7
    command: [--appendonly, "yes", --appendfsync, always, --maxmemory-policy, noeviction]
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s

  # Makes what is missing of the topics and the audit key, and ends.
  setup:
    <<: *runfleet
    build: {context: ../.., dockerfile: ops/deploy/Dockerfile}
    entrypoint: [sh, -ec]
    command: ["runfleet topics create; [ -e /keys/audit.key ] || runfleet keygen /keys/audit.key"]
    volumes: ["keys:/keys"]
    depends_on:
      kafka: {condition: service_healthy}

  worker:
    <<: *runfleet
    command:
      - --audit-key=/keys/audit.key
      - --units=/units
      - --slots=4
      - --strictness=strict
      - --metrics-listen=0.0.0.0:9464
    volumes:
      - keys:/keys:ro
      - ../demo/units:/units:ro
      - uids:/run/runfleet # Shared, so that no two runs get the same user id.
    tmpfs: [/tmp]
    read_only: true
    cap_drop: [ALL]
    cap_add: [CHOWN, DAC_OVERRIDE, FOWNER, KILL, NET_ADMIN, SETGID, SETPCAP, SETUID, SYS_ADMIN, SYS_CHROOT]
    security_opt: ["no-new-privileges:true", seccomp=unconfined, apparmor=unconfined]
    stop_grace_period: 5460s # It ends when its last guarded run does.
    restart: on-failure
    depends_on:
      setup: {condition: service_completed_successfully}
      redis: {condition: service_healthy}

  cli:
    <<: *runfleet
    profiles: [cli]
    entrypoint: [runfleet]
    volumes: ["keys:/keys:ro"]

  prometheus:
    image: prom/prometheus:v2.53.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro"]

volumes:
  kafka:
  redis:
  keys:
  uids:
