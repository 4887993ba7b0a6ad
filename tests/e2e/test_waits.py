"""How long a request was queued, and what it waits for: in results, `status`, `top` and metrics."""

import contextlib
import json
import time
from datetime import UTC, datetime, timedelta

import pytest
from harness import BIN, Fleet, lines, until, write_unit
from screens import Screen
from test_holds import bind
from test_monitoring import Watched
from test_top import await_snapshot


@pytest.fixture
def wide(stack, folder):
    with contextlib.closing(Fleet(stack, folder, partitions=6)) as fleet:
        yield fleet


def unix_ms(text):
    return round(datetime.fromisoformat(text).timestamp() * 1000)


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
    metrics = watched.await_metric(
        f'topic_startable_requests{{topic="{wide.topic("requests")}"}}', 58
    )
    assert metrics["workers_wanted"] == 3
    wide.open_gate()
    watched.await_metric("workers_wanted", 0)


def test_status_top_and_the_metrics_show_each_of_the_six_waits(fleet):
    fleet.gated_unit("gated")
    fleet.gated_unit("single", extras={"concurrency": {"limit": 1}})
    fleet.unit("rare", "echo {}", extras={"throttle": {"limit": 1, "seconds": 3600}})
    write_unit(fleet.units, "charge", "echo {}")
    config = bind(fleet)
    requests, orders = fleet.topic("requests"), fleet.topic("orders")
    watched = Watched(fleet, config, "--slots=8", "--memory-mb=2048")
    fleet.cli("pause", orders, config, f"--audit-key={fleet.key}")
    watched.await_metric(f'topic_paused{{topic="{orders}"}}', 1)
    fleet.send(("k", {"unit": "gated"}), {"unit": "single"}, {"unit": "rare"})
    fleet.await_starts(2)
    fleet.results(1)

    tomorrow = (datetime.now(UTC) + timedelta(days=1)).strftime("%Y-%m-%dT%H:%M:%SZ")
    fleet.send(
        ("k", {"run_id": "key", "unit": "gated"}),
        {"run_id": "throttle", "unit": "rare"},
        {"run_id": "concurrency", "unit": "single"},
        {"run_id": "time", "unit": "gated", "not_before": tomorrow},
        {"run_id": "memory", "unit": "gated", "limits": {"memory_mb": 2048}},
    )
    fleet.send({}, topic="orders", options=["-Hrunfleet-run-id=pause"])
    waits = {requests: ["key", "throttle", "concurrency", "time", "memory"], orders: ["pause"]}
    for topic, names in waits.items():
        for name in names:
            await_wait(fleet, name, name, config, f"--topic={topic}")
            watched.await_metric(waiting(topic, name), 1)

    expected = {topic: dict.fromkeys(names, 1) for topic, names in waits.items()}
    now = await_snapshot(
        fleet, lambda now: {each["topic"]: each["waits"] for each in now["queues"]} == expected
    )
    assert [each["topic"] for each in now["queues"] if each["paused"]] == [orders]
    assert sum(each["startable"] for each in now["queues"]) == 1, (
        "only memory is a worker's to give"
    )
    assert (now["memory_mb"], now["memory_free_mb"]) == (2048, 1024)
    watched.await_metric("waiting_requests", 5)
    with Screen(fleet.folder, [BIN / "runfleet", "top"], fleet.env, columns=120) as screen:
        text = screen.await_text(f"PAUSED {orders}")
        assert "Memory 1.0/2.0 GiB" in text
        assert all(f"{name} 1" in text for names in waits.values() for name in names)
    fleet.open_gate()


def test_status_says_pause_also_of_a_record_that_no_worker_has_read(fleet):
    topic = fleet.topic("requests")
    fleet.cli("pause", topic, f"--audit-key={fleet.key}")
    watched = Watched(fleet, "--window=16")
    fleet.send(*[{"unit": "any", "run_id": f"r{n}"} for n in range(2000)])
    await_wait(fleet, "r1999", "pause")
    metrics = watched.metrics()
    assert 0 < metrics[waiting(topic, "pause")] < 2000
    assert metrics["workers_wanted"] == metrics[f'topic_startable_requests{{topic="{topic}"}}'] == 0


def test_a_delayed_request_is_queued_only_from_its_time_on_and_then_shows_its_next_wait(fleet):
    fleet.gated_unit("gated")
    watched = Watched(fleet)
    due = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=4)
    later = {"unit": "gated", "not_before": due.strftime("%Y-%m-%dT%H:%M:%SZ")}
    fleet.send(*[("k", {**later, "run_id": name}) for name in ("first", "second")])
    await_wait(fleet, "second", "key")
    assert watched.metrics()["oldest_waiting_seconds"] <= time.time() - due.timestamp()
    fleet.open_gate()
    result = fleet.result("second")
    assert unix_ms(result["started_at"]) - result["queued_ms"] == due.timestamp() * 1000
