# These expect the workers in the job "runfleet". The thresholds are a start; fit them to your load.
groups:
  - name: runfleet
    rules:
      - alert: RunfleetNoWorkerReady
        expr: absent(runfleet_ready{job="runfleet"} == 1)
        for: 5m
        labels: {severity: critical, job: runfleet}
        annotations:
          summary: No worker is ready.
          remedy: Read the workers' logs, and see that they can reach Kafka and Redis.

      - alert: RunfleetWorkerNotReady
        expr: up{job="runfleet"} == 0 or runfleet_ready == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is down or not ready."
          remedy: If it answers, /readyz says why; otherwise read its log.

      - alert: RunfleetReceiptsUnavailable
        expr: runfleet_receipts_available == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use Redis, so its guarded runs wait."
          remedy: Its log says whether Redis is out of reach, may evict, or has lost receipts.

      - alert: RunfleetDiskUnavailable
        expr: runfleet_disk_available == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The state folder of {{ $labels.instance }} takes no files, so runs that need it wait."
          remedy: Its log has the cause. Make room there, or stop the worker so that others take over.

      - alert: RunfleetTopicHeld
        expr: max by (job, topic) (runfleet_topic_held) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The unit of {{ $labels.topic }} cannot start, so that topic waits.
          remedy: See `runfleet top` for the cause, and mend it before retention takes the records.

      - alert: RunfleetRecordsRefused
        expr: sum by (job, record) (increase(runfleet_refused_records_total[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: Kafka has refused a {{ $labels.record }} for good.
          remedy: See the workers' logs and `runfleet dead list`.

      - alert: RunfleetAmbiguousRun
        expr: sum by (job) (increase(runfleet_ambiguous_receipts_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: A run with a side effect started, and nobody saw it end.
          remedy: See `runfleet receipt list --state ambiguous`, then `runfleet receipt resolve`.

      # A pause or a limit makes requests wait on purpose.
      - alert: RunfleetRequestsWaitLong
        expr: |
          max by (job, topic) (runfleet_topic_oldest_waiting_seconds) > 300
          unless max by (job, topic) (max_over_time(runfleet_topic_paused[5m])) == 1
          unless max by (job, topic) (
            max_over_time(runfleet_topic_waiting_requests{waits_for=~"throttle|concurrency"}[5m])
          ) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A request on {{ $labels.topic }} has waited for {{ $value | humanizeDuration }}.
          remedy: See `runfleet top` for what the requests of that topic wait for.

      - alert: RunfleetTopicStalled
        expr: max by (job, topic) (runfleet_topic_oldest_waiting_seconds) > 24 * 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A request on {{ $labels.topic }} has waited for over a day, and retention may delete it.
          remedy: Resume the topic if it is paused, or raise its limits; `runfleet top` says which.

      - alert: RunfleetFallingBehind
        expr: |
          sum by (job) (runfleet_topic_startable_requests) > 1000
          and sum by (job) (runfleet_topic_startable_requests)
            > sum by (job) (runfleet_topic_startable_requests offset 10m)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The requests that lack only a slot or memory have grown to {{ $value }}.
          remedy: Add workers, up to the sum of runfleet_workers_wanted, or raise --slots or --memory-mb.

      - alert: RunfleetWorkerWithoutPartitions
        expr: runfleet_partitions == 0 and runfleet_ready == 1
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} has no partition, and so no work."
          remedy: Run no more workers than the request topic has partitions.

      - alert: RunfleetBuildRefused
        expr: increase(runfleet_refused_builds_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has refused a cached build for its {{ $labels.cause }}."
          remedy: The worker has built it anew. Find out who has written to the cache's Redis.

      - alert: RunfleetRunsFailing
        expr: |
          sum by (job, tenant) (rate(runfleet_runs_total{status=~"failed|timed_out"}[10m]))
            / sum by (job, tenant) (rate(runfleet_runs_total[10m])) > 0.25
          and sum by (job, tenant) (increase(runfleet_runs_total[10m])) >= 20
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the runs of {{ $labels.tenant }} fail or time out."
          remedy: See `runfleet audit replay --status failed,timed_out`.

      # A reason has no series until it first happens, and increase() would miss that one.
      - alert: RunfleetWorkerCannotRun
        expr: |
          sum by (job, instance, reason) (
            increase(runfleet_runs_total{reason=~"internal_error|isolation_unavailable"}[15m]) > 0
            or (
              runfleet_runs_total{reason=~"internal_error|isolation_unavailable"} > 0
              unless runfleet_runs_total offset 15m
            )
          )
        labels: {severity: warning}
        annotations:
          summary: "Runs on {{ $labels.instance }} end as {{ $labels.reason }}."
          remedy: The fault is the host's or the worker's, and the result's message names it.
