"""How long a request was queued, and what it waits for: in results, `status`, `top` and metrics."""

import contextlib
import json
from datetime import datetime

import pytest
from harness import Fleet, lines, until, write_unit
from test_holds import bind
from test_monitoring import Watched


@pytest.fixture
def wide(stack, folder):
    with contextlib.closing(Fleet(stack, folder, partitions=6)) as fleet:
        yield fleet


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


def await_wait(fleet, run_id, wait, *flags):
    def waits():
        now = json.loads(fleet.cli("status", run_id, *flags, check=False).stdout)
        return (now["state"], now["waits_for"]) == ("waiting", wait) and now

    return until(waits, f"{run_id} to wait for {wait}")


def waiting(topic, wait):
    return f'topic_waiting_requests{{topic="{topic}",waits_for="{wait}"}}'


def test_a_long_queue_of_one_key_is_shown_asks_for_no_worker_and_follows_its_partition(wide):
    fleet = wide
    fleet.gated_unit("gated")
    three = [Watched(fleet, "--slots=4") for _ in range(3)]
    topic, count = fleet.topic("requests"), 60_000
    fleet.send(*[("hot", {"unit": "gated", "run_id": f"r{n}"}) for n in range(count)])

    def owner():
        counts = {each: each.metrics()[waiting(topic, "key")] for each in three}
        return next((each for each in three if counts[each] == count - 1), None)

    first = until(owner, "the queue to be read")
    fleet.await_starts(1)
    assert await_wait(fleet, f"r{count - 1}", "key")["worker"] == first.worker.name
    metrics = [each.metrics() for each in three]
    assert sum(each["workers_wanted"] for each in metrics) == 1 / 4
    assert sum(each["waiting_requests"] for each in metrics) == count - 1
    assert max(each["oldest_waiting_seconds"] for each in metrics) > 0
    [key] = lines(fleet.stack.redis("ZRANGE", f"{fleet.name}:waits", 0, -1))
    assert int(fleet.stack.redis("STRLEN", key)) < 1000

    first.worker.kill()
    three.remove(first)
    second = until(owner, "another worker to read the queue")
    until(
        lambda: await_wait(fleet, f"r{count - 2}", "key")["worker"] == second.worker.name,
        "status to name the new owner",
    )
    for each in three:
        each.worker.kill()


def test_no_more_workers_are_wanted_than_partitions_have_work(wide):
    wide.gated_unit("gated")
    watched = Watched(wide, "--slots=2")
    for partition in 0, 1, 2:
        wide.send(*[{"unit": "gated"}] * 20, partition=partition)
    metrics = watched.await_metric(f'topic_startable_requests{{topic="{wide.topic("requests")}"}}', 58)
    assert metrics["workers_wanted"] == 3
    wide.open_gate()
    watched.await_metric("workers_wanted", 0)
