"""How long a request was queued, and what it waits for: in results, `status`, `top` and metrics."""

from datetime import datetime

from harness import write_unit
from test_holds import bind
from test_monitoring import Watched


def unix_ms(time):
    return round(datetime.fromisoformat(time).timestamp() * 1000)


def test_a_result_and_its_audit_record_say_how_long_the_request_was_queued(fleet):
    retry = {"retry": {"backoff_seconds": 0.2}}
    fleet.unit("flaky", '[ "$RUNFLEET_ATTEMPT" = 2 ] && echo {}', extras=retry)
    fleet.unit("charge", "echo {}", side_effect=True)
    once = {"unit": "charge", "idempotency_key": "once"}
    fleet.send({"unit": "flaky", "run_id": "retried"}, {"unit": "absent", "run_id": "rejected"})
    fleet.send({**once, "run_id": "first"})
    fleet.start()
    fleet.results(3)
    fleet.send({**once, "run_id": "repeat"})
    results = fleet.results_by_id(4)
    audited = {record["run_id"]: record for record in fleet.audit("finished")}

    for run_id, result in results.items():
        assert result["queued_ms"] == audited[run_id]["queued_ms"]
    for run_id, end in ("retried", "started"), ("first", "started"), ("rejected", "finished"):
        since = unix_ms(results[run_id][f"{end}_at"]) - results[run_id]["queued_ms"]
        assert since == audited[run_id]["sent_ms"]
    [retrying] = fleet.audit("retrying")
    assert 0 < retrying["queued_ms"] < results["retried"]["queued_ms"]
    repeat = audited["repeat"]
    assert repeat["receipt"]["replayed"]
    assert repeat["queued_ms"] <= unix_ms(repeat["time"]) - repeat["sent_ms"] + 1


def test_metrics_tell_topics_and_units_apart_and_count_skipped_records(fleet):
    write_unit(fleet.units, "charge", "echo {}")
    watched = Watched(fleet, bind(fleet, when={"/kind": "order"}))
    orders, requests = fleet.topic("orders"), fleet.topic("requests")
    skipped = f'skipped_records_total{{topic="{orders}"}}'
    assert watched.metrics()[skipped] == 0
    fleet.send(*[{"kind": kind} for kind in ("order", "note", "order", "note", "")], topic="orders")
    fleet.send({"unit": "charge"}, {"unit": "made-up"})

    for topic, unit, status, reason, count in (
        (orders, "charge", "succeeded", "", 2),
        (requests, "charge", "succeeded", "", 1),
        (requests, "", "rejected", "unit_not_found", 1),
    ):
        labels = f'topic="{topic}",unit="{unit}",tenant="default",status="{status}"'
        watched.await_metric(f'runs_total{{{labels},reason="{reason}"}}', count)
    metrics = watched.await_metric(skipped, 3)
    assert metrics[f'queue_wait_seconds_count{{topic="{orders}",unit="charge"}}'] == 2
    assert "made-up" not in "".join(metrics)
