# promtool test rules alerts_test.yaml
# A check without exp_alerts says that the alert is quiet at that time.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: one ready worker is enough
    interval: 1m
    input_series:
      - {series: 'runfleet_ready{job="runfleet", instance="a"}', values: 0x30}
      - {series: 'runfleet_ready{job="runfleet", instance="b"}', values: 1x10 stale}
    alert_rule_test:
      - {alertname: RunfleetNoWorkerReady, eval_time: 10m}
      - {alertname: RunfleetNoWorkerReady, eval_time: 15m}
      - alertname: RunfleetNoWorkerReady
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, job: runfleet}
            exp_annotations:
              summary: No worker is ready.
              remedy: Read the workers' logs, and see that they can reach Kafka and Redis.

  - name: a restart passes, and a longer absence does not
    interval: 1m
    input_series:
      - {series: 'up{job="runfleet", instance="a"}', values: 0x20}
      - {series: 'up{job="runfleet", instance="b"}', values: 1x20}
      - {series: 'runfleet_ready{job="runfleet", instance="b"}', values: 0x20}
      - {series: 'up{job="runfleet", instance="c"}', values: 0x3 1x20}
    alert_rule_test:
      - {alertname: RunfleetWorkerNotReady, eval_time: 9m}
      - alertname: RunfleetWorkerNotReady
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: runfleet, instance: a}
            exp_annotations:
              summary: a is down or not ready.
              remedy: If it answers, /readyz says why; otherwise read its log.
          - exp_labels: {severity: warning, job: runfleet, instance: b}
            exp_annotations:
              summary: b is down or not ready.
              remedy: If it answers, /readyz says why; otherwise read its log.

  - name: a short failover of Redis passes
    interval: 1m
    input_series:
      - {series: 'runfleet_receipts_available{job="runfleet", instance="a"}', values: 1 0 1 0x5}
    alert_rule_test:
      - {alertname: RunfleetReceiptsUnavailable, eval_time: 1m}
      - {alertname: RunfleetReceiptsUnavailable, eval_time: 4m}
      - alertname: RunfleetReceiptsUnavailable
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: runfleet, instance: a}
            exp_annotations:
              summary: a cannot use Redis, so its guarded runs wait.
              remedy: Its log says whether Redis is out of reach, may evict, or has lost receipts.

  - name: a disk that the worker clears by itself passes
    interval: 1m
    input_series:
      - {series: 'runfleet_disk_available{job="runfleet", instance="a"}', values: 1 0 1 0x5}
    alert_rule_test:
      - {alertname: RunfleetDiskUnavailable, eval_time: 4m}
      - alertname: RunfleetDiskUnavailable
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: runfleet, instance: a}
            exp_annotations:
              summary: The state folder of a takes no files, so runs that need it wait.
              remedy: Its log has the cause. Make room there, or stop the worker so that others take over.

  - name: a held topic shows once, also as it moves between workers
    interval: 1m
    input_series:
      - {series: 'runfleet_topic_held{job="runfleet", instance="a", topic="orders"}', values: 0 1 1 0x5}
      - {series: 'runfleet_topic_held{job="runfleet", instance="b", topic="orders"}', values: 0 0 1 1x5}
      - {series: 'runfleet_topic_held{job="runfleet", instance="b", topic="charges"}', values: 0x8}
    alert_rule_test:
      - {alertname: RunfleetTopicHeld, eval_time: 2m}
      - alertname: RunfleetTopicHeld
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: runfleet, topic: orders}
            exp_annotations:
              summary: The unit of orders cannot start, so that topic waits.
              remedy: See `runfleet top` for the cause, and mend it before retention takes the records.

  - name: one refused result shows
    interval: 1m
    input_series:
      - {series: 'runfleet_refused_records_total{job="runfleet", instance="a", record="result"}', values: 0x5 1x5}
    alert_rule_test:
      - {alertname: RunfleetRecordsRefused, eval_time: 5m}
      - alertname: RunfleetRecordsRefused
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: runfleet, record: result}
            exp_annotations:
              summary: Kafka has refused a result for good.
              remedy: See the workers' logs and `runfleet dead list`.

  - name: one refused build shows
    interval: 1m
    input_series:
      - {series: 'runfleet_refused_builds_total{job="runfleet", instance="a", cause="signature"}', values: 0x5 1x5}
    alert_rule_test:
      - {alertname: RunfleetBuildRefused, eval_time: 5m}
      - alertname: RunfleetBuildRefused
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: runfleet, instance: a, cause: signature}
            exp_annotations:
              summary: a has refused a cached build for its signature.
              remedy: The worker has built it anew. Find out who has written to the cache's Redis.

  - name: one ambiguous run shows for an hour
    interval: 1m
    input_series:
      - {series: 'runfleet_ambiguous_receipts_total{job="runfleet", instance="a"}', values: 0x5 1x70}
    alert_rule_test:
      - {alertname: RunfleetAmbiguousRun, eval_time: 5m}
      - {alertname: RunfleetAmbiguousRun, eval_time: 70m}
      - alertname: RunfleetAmbiguousRun
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: runfleet}
            exp_annotations:
              summary: A run with a side effect started, and nobody saw it end.
              remedy: See `runfleet receipt list --state ambiguous`, then `runfleet receipt resolve`.

  - name: the oldest request of a topic counts, unless it waits on purpose
    interval: 1m
    input_series:
      - {series: 'runfleet_topic_oldest_waiting_seconds{job="runfleet", instance="a", topic="orders"}', values: 0+60x20}
      - {series: 'runfleet_topic_oldest_waiting_seconds{job="runfleet", instance="b", topic="orders"}', values: 0x20}
      - {series: 'runfleet_topic_paused{job="runfleet", instance="a", topic="orders"}', values: 0x20}
      - {series: 'runfleet_topic_waiting_requests{job="runfleet", instance="a", topic="orders", waits_for="throttle"}', values: 0x20}
      - {series: 'runfleet_topic_oldest_waiting_seconds{job="runfleet", instance="a", topic="paused"}', values: 0+60x20}
      - {series: 'runfleet_topic_paused{job="runfleet", instance="a", topic="paused"}', values: 1x20}
      - {series: 'runfleet_topic_oldest_waiting_seconds{job="runfleet", instance="a", topic="throttled"}', values: 0+60x20}
      - {series: 'runfleet_topic_waiting_requests{job="runfleet", instance="a", topic="throttled", waits_for="throttle"}', values: 9x20}
    alert_rule_test:
      - {alertname: RunfleetRequestsWaitLong, eval_time: 10m}
      - alertname: RunfleetRequestsWaitLong
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: runfleet, topic: orders}
            exp_annotations:
              summary: A request on orders has waited for 11m 0s.
              remedy: See `runfleet top` for what the requests of that topic wait for.

  - name: a pause that is forgotten shows after a day
    interval: 1m
    input_series:
      - {series: 'runfleet_topic_oldest_waiting_seconds{job="runfleet", instance="a", topic="orders"}', values: 86100+60x20}
      - {series: 'runfleet_topic_paused{job="runfleet", instance="a", topic="orders"}', values: 1x20}
    alert_rule_test:
      - {alertname: RunfleetTopicStalled, eval_time: 10m}
      - alertname: RunfleetTopicStalled
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: runfleet, topic: orders}
            exp_annotations:
              summary: A request on orders has waited for over a day, and retention may delete it.
              remedy: Resume the topic if it is paused, or raise its limits; `runfleet top` says which.

  - name: a backlog counts while it grows and more workers could start it
    interval: 1m
    input_series:
      - {series: 'runfleet_lag_records{job="runfleet", instance="a"}', values: 2000+100x100}
      - {series: 'runfleet_topic_startable_requests{job="runfleet", instance="a", topic="orders"}', values: 0x29 5000+100x30 8000-100x40}
    alert_rule_test:
      - {alertname: RunfleetFallingBehind, eval_time: 29m}
      - {alertname: RunfleetFallingBehind, eval_time: 44m}
      - {alertname: RunfleetFallingBehind, eval_time: 80m}
      - alertname: RunfleetFallingBehind
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, job: runfleet}
            exp_annotations:
              summary: The requests that lack only a slot or memory have grown to 6500.
              remedy: Add workers, up to the sum of runfleet_workers_wanted, or raise --slots or --memory-mb.

  - name: more workers than partitions
    interval: 1m
    input_series:
      - {series: 'runfleet_partitions{job="runfleet", instance="a"}', values: 0x40}
      - {series: 'runfleet_ready{job="runfleet", instance="a"}', values: 1x40}
      - {series: 'runfleet_partitions{job="runfleet", instance="b"}', values: 1x40}
      - {series: 'runfleet_ready{job="runfleet", instance="b"}', values: 1x40}
    alert_rule_test:
      - {alertname: RunfleetWorkerWithoutPartitions, eval_time: 29m}
      - alertname: RunfleetWorkerWithoutPartitions
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: info, job: runfleet, instance: a}
            exp_annotations:
              summary: a has no partition, and so no work.
              remedy: Run no more workers than the request topic has partitions.

  - name: failures count for each tenant that has enough runs
    interval: 1m
    input_series:
      - {series: 'runfleet_runs_total{job="runfleet", instance="a", tenant="shop", status="failed"}', values: 0+10x30}
      - {series: 'runfleet_runs_total{job="runfleet", instance="a", tenant="shop", status="succeeded"}', values: 0+10x30}
      - {series: 'runfleet_runs_total{job="runfleet", instance="a", tenant="rare", status="failed"}', values: 0+1x30}
      - {series: 'runfleet_runs_total{job="runfleet", instance="a", tenant="typos", status="rejected"}', values: 0+50x30}
    alert_rule_test:
      - {alertname: RunfleetRunsFailing, eval_time: 9m}
      - alertname: RunfleetRunsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: runfleet, tenant: shop}
            exp_annotations:
              summary: 50% of the runs of shop fail or time out.
              remedy: See `runfleet audit replay --status failed,timed_out`.

  - name: even the first fault of a worker shows
    interval: 1m
    input_series:
      - {series: 'runfleet_runs_total{job="runfleet", instance="a", reason="internal_error"}', values: _x20 1x40}
      - {series: 'runfleet_runs_total{job="runfleet", instance="b", reason="isolation_unavailable"}', values: 0x19 1x40}
      - {series: 'runfleet_runs_total{job="runfleet", instance="a", reason="nonzero_exit"}', values: 0+5x60}
    alert_rule_test:
      - {alertname: RunfleetWorkerCannotRun, eval_time: 19m}
      - {alertname: RunfleetWorkerCannotRun, eval_time: 40m}
      - alertname: RunfleetWorkerCannotRun
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: runfleet, instance: a, reason: internal_error}
            exp_annotations:
              summary: Runs on a end as internal_error.
              remedy: The fault is the host's or the worker's, and the result's message names it.
          - exp_labels: {severity: warning, job: runfleet, instance: b, reason: isolation_unavailable}
            exp_annotations:
              summary: Runs on b end as isolation_unavailable.
              remedy: The fault is the host's or the worker's, and the result's message names it.
