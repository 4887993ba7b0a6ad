"""Requests that run later: `not_before`, and `delay_seconds` on a bound topic."""

import json
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest
from harness import Fleet, once, rows, runfleet, until, verdict
from publishing import listed
from stores import Blobs, Redis, digest
from test_deferred import bind, reconcile

SUCCEEDED = ("succeeded", None)
DAY = 86400


def moment(seconds):
    return datetime.fromtimestamp(time.time() + seconds, UTC).isoformat(timespec="milliseconds")


def seconds_of(text):
    return datetime.fromisoformat(text).timestamp()


def later(run_id, seconds, unit="echo", **keys):
    return {"unit": unit, "run_id": run_id, "not_before": moment(seconds), **keys}


def copies(fleet):
    """The keys on the delayed topic whose last record is no tombstone."""
    sizes = dict(each.split("|") for each in fleet.read("delayed", "%k|%S\x1e"))
    return [key for key, size in sizes.items() if size != "-1"]


def await_no_lag(fleet):
    until(lambda: not any(row["lag"] for row in listed(fleet, "top")[0]["topics"]), "the commits")


def test_delayed_requests_outlast_a_killed_worker_their_topic_and_redis(stack, folder):
    fleet = Fleet(stack, folder, partitions=3)
    try:
        fleet.unit("echo", ["cat"], side_effect=True)
        workers = [fleet.start(wait=False) for _ in range(3)]
        for worker in workers:
            worker.await_log("took ")
        asked = {f"r{n}": later(f"r{n}", 9) for n in range(12)}
        fleet.send(("k", later("far", 300 * DAY)))  # Its key and its offset go on without it.
        for partition in range(3):
            mine = [("k", each) for each in list(asked.values())[partition::3]]
            fleet.send(*mine, partition=partition)
        await_no_lag(fleet)

        workers[0].kill()
        stack.redis("DEL", *stack.redis("KEYS", f"{fleet.name}:*").split())
        stack.admin("delete-before", fleet.topic("requests"), -1)  # All of partition 0.

        results = [fleet.result(run_id) for run_id in asked]
        for result in results:
            assert verdict(result) == SUCCEEDED
            assert result["source"]["topic"] == fleet.topic("requests")
            not_before = asked[result["run_id"]]["not_before"]
            assert seconds_of(result["started_at"]) >= seconds_of(not_before)
        for partition in range(3):
            starts = [result["started_at"] for result in results[partition::3]]
            assert starts == sorted(starts)
        until(lambda: len(copies(fleet)) == 1, "the tombstones")
        summary = reconcile(fleet)
        assert (summary["reconciled"], summary["delayed"]) == (True, 1)
    finally:
        fleet.close()


def test_a_request_takes_its_place_in_its_key_when_it_is_due(fleet):
    fleet.gated_unit("gate")
    fleet.start()
    delayed = later("delayed", 3, "gate")
    fleet.send(*[("k", each) for each in (delayed, *({"unit": "gate", "run_id": n} for n in "ab"))])
    assert fleet.await_starts(1) == ["a"]
    until(lambda: time.time() > seconds_of(delayed["not_before"]) + 0.01, "its time")
    fleet.send(("k", {"unit": "gate", "run_id": "c"}))
    fleet.open_gate()
    assert fleet.await_starts(4) == ["a", "b", "delayed", "c"]


def test_a_far_request_is_judged_at_once_shown_and_cancelled_for_good(fleet):
    fleet.unit("echo", ["cat"])
    worker = fleet.start()
    fleet.cli("submit", "echo", "--run-id=far", "--delay=300d")
    fleet.send(later("unknown", DAY, "nothing"), later("distant", 400 * DAY))
    fleet.send(later("dry", DAY, dry_run=True))
    assert {run_id: each["reason"] for run_id, each in fleet.results_by_id(3).items()} == {
        "unknown": "unit_not_found",
        "distant": "invalid_request",
        "dry": "dry_run",
    }
    [event] = until(lambda: fleet.audit("delayed"), "the audit record")
    assert seconds_of(event["not_before"]) == pytest.approx(time.time() + 300 * DAY, abs=600)
    [status] = listed(fleet, "status", "far")
    assert (status["state"], status["waits_for"]) == ("waiting", "time")
    assert status["not_before"] == event["not_before"]

    worker.stop()
    fleet.cli("cancel", "far")
    fleet.start()
    assert fleet.result("far")["status"] == "cancelled"
    until(lambda: not copies(fleet), "the tombstone")
    assert listed(fleet, "status", "far")[0]["state"] == "finished"
    summary = reconcile(fleet)
    assert (summary["reconciled"], summary["delayed"]) == (True, 0)


def test_a_bound_topic_counts_from_the_timestamp_and_keeps_its_order(fleet):
    fleet.unit("charge", ["cat"])
    config = bind(fleet, delay_seconds=7, result_key="source")
    worker = fleet.start(config)
    fleet.send(("ada", {"n": 0}), ("ada", {"n": 1}), topic="orders")
    until(lambda: len(fleet.audit("delayed")) == 2 or fleet.read("charges"), "the copies")
    worker.stop()

    fleet.start(bind(fleet, result_key="source"))  # Without its delay.
    fleet.send(("ada", {"n": 2}), ("bob", {"n": 3}), topic="orders")
    results = fleet.results(4, topic="charges")
    ada = [result for result in results if result["source"]["key"] == "ada"]
    assert [result["output"]["n"] for result in ada] == [0, 1, 2]
    sent_ms = int(fleet.read("orders", "%T\x1e")[0])
    assert round(seconds_of(ada[0]["started_at"]) * 1000) >= sent_ms + 7000


def test_without_the_topic_a_request_waits_in_place_and_a_lost_copy_is_found(fleet):
    fleet.unit("echo", ["cat"])
    fleet.create_topics()
    fleet.stack.delete_topic(fleet.topic("delayed"))
    until(lambda: fleet.topic("delayed") not in fleet.stack.kcat("-L"), "the topic to go")
    worker = fleet.start()
    fleet.send(("k", later("far", DAY)))
    assert "runfleet topics create" in worker.await_log("holds back its key")
    [soon] = rows(fleet.cli("submit", "echo", "--delay=1", "--wait").stdout)
    assert verdict(soon) == SUCCEEDED and reconcile(fleet)["reconciled"]

    fleet.cli("topics", "create")
    [key] = until(lambda: copies(fleet), "the copy")
    await_no_lag(fleet)
    partition = sum(fleet.topic("requests").encode()) % 4
    fleet.send((key, ""), topic="delayed", partition=partition)
    done = fleet.cli("audit", "reconcile", f"--key={fleet.key}.pub", check=False)
    [finding, _] = rows(done.stdout)
    assert (done.returncode, finding["finding"], finding["run_id"]) == (1, "delay_lost", "far")


def test_topics_that_delete_old_records_are_not_trusted(fleet):
    fleet.unit("echo", ["cat"])
    fleet.create_topics()
    names = [fleet.topic(name) for name in ("delayed", "pauses", "schedules")]
    for name in names:
        fleet.stack.admin("set", name, "cleanup.policy", "delete")
    until(lambda: fleet.stack.admin("get", names[-1], "cleanup.policy") == "delete", "the change")
    worker = fleet.start()
    fleet.send(("k", later("far", 30 * DAY)))
    log = worker.await_log("that topic deletes old records")
    assert [name for name in names if f"{name} deletes old records" in log] == names
    assert not copies(fleet)

    fleet.stack.admin("set", names[0], "cleanup.policy", "compact")
    until(lambda: copies(fleet), "the copy")


def test_blobs_are_kept_until_a_request_is_due_and_a_missing_one_is_rejected_now(fleet):
    def ask(run_id, script, **fields):
        fleet.send({"run_id": run_id, "exec": {"shell": script}, **fields})

    def save_report(text):
        ask(text, f"printf {text} >out/r", collect={"globs": ["out/r"], "save": True})
        assert verdict(fleet.result(text)) == SUCCEEDED

    assert "deletes old" not in fleet.start("--allow=exec").log()
    with closing(Redis(fleet.env["RUNFLEET_REDIS_URL"])) as redis:
        blobs = Blobs(redis, fleet.name)
        save_report("first")
        folders = {f"d{n}": ("d", 0o755, "") for n in range(600)}  # More than one batch.
        tree = blobs.put_tree({"a": ("f", 0o644, b"a"), **folders, "z": ("f", 0o644, b"z")})
        files = [
            {"path": "a", "blob": blobs.put(b"alone")},
            {"path": "t", "tree": tree},
            {"from": "artifact://out/r"},
        ]
        not_before = moment(30 * DAY)
        ask("far", "true", not_before=not_before, files=files, input_blob=blobs.put(b"{}"))
        until(lambda: copies(fleet), "the copy")
        save_report("second")  # The request will get this version.

        contents = ["alone", "{}", "first", "second", "a", "z"]
        expiry = pytest.approx(seconds_of(not_before) + DAY, abs=600)
        for name in [tree, *map(digest, contents)]:
            kept_ms = redis("ZSCORE", f"{blobs.prefix}:index", f"{blobs.scope}:{name}")
            assert float(kept_ms) / 1000 == expiry
        [artifact] = redis("KEYS", f"{blobs.prefix}:artifact:*")
        assert int(redis("EXPIRETIME", artifact)) == expiry

        redis("DEL", blobs.key(digest("z")))
    lacking = {
        "input": {"input_blob": digest("no")},
        "blob": {"files": [{"path": "a", "blob": digest("no")}]},
        "listed": {"files": [{"path": "t", "tree": tree}]},
        "artifact": {"files": [{"from": "artifact://absent"}]},
    }
    for run_id, fields in lacking.items():
        ask(run_id, "true", not_before=not_before, **fields)
    for run_id in lacking:
        assert verdict(fleet.result(run_id)) == ("rejected", "files_unavailable")
    assert len(copies(fleet)) == 1


def test_once_waits_for_the_time():
    request = {"exec": {"argv": ["true"]}, "not_before": moment(1)}
    result = once(request, flags=["--allow=exec"])
    assert seconds_of(result["started_at"]) >= seconds_of(request["not_before"])


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--at=2030-01-31T12:00"], "--at must be a time with its zone"),
        (["--at=2999-01-31T12:00Z"], "more than 366 days away"),
        (["--delay=soon"], "--delay must be such as 90s"),
        (["--delay=-5s"], "--delay must be such as 90s"),
        (["--delay=367d"], "--delay is at most 366d"),
        (["--delay=1h", "--at=2030-01-31T12:00Z"], "either --at or --delay"),
    ],
)
def test_a_bad_time_is_refused_before_anything_is_sent(fleet, flags, complaint):
    done = runfleet("submit", "echo", *flags, env=fleet.env, check=False)
    assert done.returncode == 2 and complaint in done.stderr, done.stderr


@pytest.mark.parametrize(
    ("policy", "complaint"),
    [
        ({"delay_seconds": 5}, "add `unit: ID`"),
        ({"unit": "u", "start": "latest", "delay_seconds": -1}, "must be from 0 to 31622400"),
        ({"unit": "u", "start": "latest", "delay_seconds": 4e7}, "must be from 0 to 31622400"),
    ],
)
def test_a_bad_delay_is_refused_with_its_topic(fleet, policy, complaint):
    config = fleet.folder / "config.json"
    config.write_text(json.dumps({"topics": {"orders": policy}}))
    done = runfleet("topics", "create", f"--config={config}", env=fleet.env, check=False)
    assert done.returncode == 2 and "the policy of orders" in done.stderr
    assert complaint in done.stderr
