"""`runfleet rerun`, the filters of `cancel`, and corrected input after a permit."""

import json
import subprocess
from collections import Counter

from harness import BIN, PATIENCE, rows, until, verdict
from test_deferred import bind, reconcile
from test_monitoring import Watched
from waiting import set_partitions

# Fails until the file `fixed` is there, and then waits for as long as the file `stall` is.
FLAKY = (
    'echo "$RUNFLEET_RUN_ID" >>/shared/starts; [ -e /shared/fixed ] || exit 3; '
    "while [ -e /shared/stall ] && [ ! -e /shared/all ]; do sleep 0.02; done; cat"
)
RETRY = {"idempotent": True, "retry": {"max_attempts": 2, "backoff_seconds": 0.01}}


def signed(fleet):
    return f"--audit-key={fleet.key}", "--reason=the bank is back"


def rerun(fleet, *words, status=0):
    done = fleet.cli("rerun", *signed(fleet), *words, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return {row["run_id"]: row for row in rows(done.stdout)}


def cancel(fleet, *words, status=0):
    done = fleet.cli("cancel", *signed(fleet), *words, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return {row["run_id"]: row for row in rows(done.stdout)}


def column(table, name):
    return {run_id: row.get(name) for run_id, row in table.items()}


def request(unit, run_id, **fields):
    return {"unit": unit, "run_id": run_id, **fields}


def test_failures_run_again_with_fresh_retries_and_successes_never(fleet):
    fleet.unit("charge", FLAKY, side_effect=True)
    fleet.unit("upsert", FLAKY, side_effect=True, extras=RETRY)
    fleet.unit("pure", FLAKY, extras={"retry": RETRY["retry"]})
    fleet.start()
    fleet.send(
        request("charge", "c", labels={"batch": "7", "status": "succeeded"}),
        request("upsert", "u", labels={"batch": "7"}),
        request("pure", "p", labels={"batch": "8"}),
        request("pure", "keyed", idempotency_key="k"),
        request("charge", "late", deadline="2020-01-01T00:00:00Z"),
    )
    fleet.results(5)
    fleet.ask(request("charge", "twin", idempotency_key="c"))
    fleet.cli("submit", "--dry-run", "charge")
    for words in (["--reason=x"], ["--status=succeeded", "--dry-run"], ["--label=x", "--dry-run"]):
        assert fleet.cli("rerun", *words, check=False).returncode == 2
    assert "--reason" in fleet.cli("rerun", "c", check=False).stderr

    listed = rerun(fleet, "--dry-run", "--since=2020-01-01", status=1)
    assert column(listed, "action") == {
        **dict.fromkeys(["c", "u", "p", "keyed", "twin"], "would_send"),
        "late": "refused",
    }
    assert "--ignore-deadline" in listed["late"]["message"]
    assert set(rerun(fleet, "--dry-run", "--label=batch=7")) == {"c", "u"}
    assert set(rerun(fleet, "--dry-run", "--since=1h", "--until=0s", status=1)) == set(listed)
    assert not rerun(fleet, "--dry-run", "--until=1h")
    assert fleet.cli("rerun", "--dry-run", "--since=2020", check=False).returncode == 2
    missing = fleet.cli("rerun", "--dry-run", "--topic=nope", check=False)
    assert missing.returncode != 0 and "nope" in missing.stderr
    assert not rerun(fleet, "--until=2020-01-01") and not fleet.read("deferred")

    again = rerun(fleet, "--wait", "c", "u", "p", status=1)
    assert column(again, "attempt") == {"c": 2, "u": 4, "p": 2}
    assert Counter(fleet.starts()) == {"c": 2, "u": 4, "p": 4, "keyed": 2}

    (fleet.shared / "fixed").touch()
    fleet.ask(request("pure", "other", idempotency_key="k"))
    last = rerun(
        fleet, "--wait", "--ignore-deadline", "--unit=charge", "--unit=pure", "--unit=upsert"
    )
    assert last.pop("keyed")["action"] == "skipped"
    assert column(last, "status") == dict.fromkeys(["c", "twin", "late", "u", "p"], "succeeded")
    starts = Counter(fleet.starts())
    assert starts.pop("c") + starts.pop("twin", 0) == 3
    assert starts == {"u": 5, "p": 5, "keyed": 2, "other": 1, "late": 1}
    [status] = rows(fleet.cli("status", "c").stdout)
    assert (status["status"], status["attempt"]) == ("succeeded", 3)

    assert column(rerun(fleet, "c", "p", "nobody", status=1), "action") == dict.fromkeys(
        "cp", "refused"
    )
    events = fleet.audit("rerun_requested")
    assert len(events) == len(fleet.read("deferred")) == 8
    assert {event["justification"] for event in events} == {"the bank is back"}
    fleet.stop_workers()
    assert reconcile(fleet)["reconciled"]


def test_two_operators_and_a_killed_worker_repeat_no_side_effect(fleet):
    fleet.partitions = 3
    fleet.unit("charge", FLAKY, side_effect=True)
    fleet.unit("pure", FLAKY)
    workers = [fleet.start("--lease-seconds=3", "--slots=8", wait=False) for _ in range(3)]
    for worker in workers:
        worker.await_log("took ")
    charges, pure = [f"c{n}" for n in range(3)], [f"p{n}" for n in range(3)]
    for partition in range(3):
        both = request("charge", charges[partition]), request("pure", pure[partition])
        fleet.send(*both, partition=partition)
    until(lambda: len(fleet.results_by_id()) == 6, "the failures")
    before = len(fleet.starts())

    (fleet.shared / "stall").touch()
    (fleet.shared / "fixed").touch()
    argv = [BIN / "runfleet", "rerun", *signed(fleet), "--status=failed"]
    operators = [
        subprocess.Popen(argv, env=fleet.env, stdout=subprocess.PIPE, text=True) for _ in range(2)
    ]
    done = [row for each in operators for row in rows(each.communicate(timeout=PATIENCE)[0])]
    assert Counter(row["action"] for row in done) == {"sent": 6, "skipped": 6}
    fleet.await_starts(before + 6)
    assert set(column(rerun(fleet, "--status=failed"), "action").values()) == {"skipped"}
    assert len(fleet.read("deferred")) == 6

    runners = {e["worker"] for e in fleet.audit("started") if e["attempt"] == 2}
    for runner in runners:
        next(worker for worker in workers if worker.name == runner).kill()
    (fleet.shared / "stall").unlink()
    wanted = {**dict.fromkeys(charges, "ambiguous"), **dict.fromkeys(pure, "succeeded")}
    until(lambda: column(fleet.results_by_id(), "status") == wanted, "the new owner's results")
    assert not rerun(fleet, "--since=2020-01-01")
    assert "--status" in rerun(fleet, "c0", status=1)["c0"]["message"]

    named = ("receipt", "resolve", *signed(fleet), "--unit=charge")
    fleet.cli(*named, "--idempotency-key=c0", "--outcome=succeeded")
    fleet.cli(*named, "--idempotency-key=c1", "--outcome=failed")
    assert column(rerun(fleet, "--wait", "--unit=charge"), "status") == {"c1": "succeeded"}
    assert column(rerun(fleet, "--wait", "--status=ambiguous"), "status") == {"c2": "succeeded"}
    assert [fleet.starts().count(run_id) for run_id in charges] == [2, 3, 3]


def test_a_bulk_rerun_spreads_over_the_workers_and_keeps_each_key_in_order(fleet):
    fleet.partitions = 2
    fleet.unit("pure", FLAKY)
    for watched in [Watched(fleet), Watched(fleet)]:
        watched.await_metric("partitions", 1)
    keyed, loose = [f"k{n}" for n in range(8)], [f"r{n}" for n in range(16)]
    fleet.send(*(("ada", request("pure", run_id)) for run_id in keyed))
    fleet.send(*(request("pure", run_id) for run_id in loose))
    until(lambda: len(fleet.audit("finished")) == 24, "the failures")

    # Partitions beyond the twelfth get no copy, as no worker would read them.
    set_partitions(fleet.stack, fleet.topic("deferred"), 13)
    (fleet.shared / "fixed").touch()
    ends = rerun(fleet, "--wait", "--unit=pure")
    assert column(ends, "status") == dict.fromkeys(keyed + loose, "succeeded")
    copies = [event for event in fleet.audit("finished") if event.get("origin")]
    readers = {(event["source"]["partition"], event["worker"]) for event in copies}
    assert sorted(partition for partition, _ in readers) == [0, 1]
    assert len({worker for _, worker in readers}) == 2
    assert [run_id for run_id in fleet.starts() if run_id in keyed] == keyed * 2
    fleet.stop_workers()
    assert reconcile(fleet)["requests"] == 48


def test_a_command_that_is_killed_half_way_can_be_given_again(fleet):
    ids = [f"r{n}" for n in range(1500)]
    worker = fleet.start()
    fleet.send(*({"exec": {"argv": ["true"]}, "run_id": run_id} for run_id in ids))
    fleet.await_records("results", len(ids), "%k\x1e")
    worker.stop()

    # Nobody reads its rows, so the command blocks once the pipe is full.
    argv = [BIN / "runfleet", "rerun", *signed(fleet), "--status=rejected"]
    with subprocess.Popen(argv, env=fleet.env, stdout=subprocess.PIPE) as first:
        fleet.await_records("deferred", 1, "%k\x1e")
        first.kill()
    fleet.stack.redis("PEXPIRE", f"{fleet.name}:rerun", 1000)
    assert set(column(rerun(fleet, "--status=rejected"), "action").values()) == {"sent", "skipped"}
    assert [json.loads(copy)["run_id"] for copy in fleet.read("deferred")] == ids


def lose_redis(fleet):
    keys = fleet.stack.redis("KEYS", f"{fleet.name}:*").split()
    fleet.stack.redis("DEL", *keys)


def test_a_mend_keeps_a_rerun_a_permit_and_a_correction(fleet):
    fleet.unit("charge", FLAKY, side_effect=True)
    worker = fleet.start()
    order = request("charge", "o", input={"cents": -1})
    corrected = {**order, "input": {"cents": 1}}
    fleet.ask(request("charge", "c"))
    fleet.ask(order)
    assert verdict(fleet.ask(corrected)) == ("rejected", "idempotency_conflict")
    assert "--permit" in rerun(fleet, "o", status=1)["o"]["message"]
    worker.stop()

    rerun(fleet, "c")
    fleet.cli(
        "receipt", "resolve", *signed(fleet), "--unit=charge", "--idempotency-key=o", "--permit"
    )
    lose_redis(fleet)
    fleet.start()
    assert [each["attempt"] for each in fleet.results(4) if each["run_id"] == "c"] == [1, 2]
    (fleet.shared / "fixed").touch()
    assert column(rerun(fleet, "--wait", "o"), "status") == {"o": "succeeded"}

    # The same copy again, and a request that forges a copy's header, start nothing.
    lose_redis(fleet)
    value, names = fleet.read("deferred", "%s|%h\x1e")[0].split("|")
    fleet.send(value, topic="deferred", options=[f"-H{pair}" for pair in names.split(",")])
    forged = ["-Hrunfleet-schema=runfleet.deferred/1", "-Hrunfleet-rerun-starts=2"]
    fleet.send(value, options=forged)
    replayed = [each["receipt"]["replayed"] for each in fleet.results(7) if each["run_id"] == "c"]
    assert replayed == [False, False, True, True]
    assert verdict(fleet.ask(order)) == ("rejected", "idempotency_conflict")
    assert fleet.ask(corrected)["output"] == {"cents": 1}
    assert fleet.starts() == ["c", "o", "c", "o"]


def test_records_of_a_bound_topic_run_again_for_as_long_as_one_copy_is_left(fleet):
    fleet.unit("charge", FLAKY)
    config = bind(fleet)
    orders = fleet.topic("orders")
    fleet.start(config)
    fleet.send({"n": 0}, {"n": 1}, {"n": 2}, topic="orders")
    ids = {each["source"]["offset"]: each["run_id"] for each in fleet.results(3, "charges")}
    assert not rerun(fleet, f"--topic={fleet.topic('requests')}")
    rerun(fleet, "--wait", ids[2], status=1)
    fleet.stack.admin("delete-before", fleet.topic("deferred"), "1")
    rerun(fleet, "--wait", ids[1], status=1)
    fleet.stack.admin("delete-before", orders, "2")

    (fleet.shared / "fixed").touch()
    ends = rerun(fleet, "--wait", f"--topic={orders}", status=1)
    assert "no longer has the request" in ends.pop(ids[0])["message"]
    assert column(ends, "status") == {ids[1]: "succeeded", ids[2]: "succeeded"}
    last = [each for each in fleet.results(7, "charges") if each["status"] == "succeeded"]
    assert {(r["tenant"], r["source"]["offset"], r["output"]["n"]) for r in last} == {
        ("shop", 1, 1),
        ("shop", 2, 2),
    }


def test_filters_cancel_what_has_no_result_yet(fleet):
    fleet.gated_unit("slow")
    fleet.unit("echo", ["cat"])
    config = bind(fleet, start="latest")  # Its unit is missing, so the topic is held.
    orders = fleet.topic("orders")
    fleet.send({"is": "history"}, topic="orders")
    fleet.start(config)
    bad = {"labels": {"batch": "bad"}}
    fleet.send(
        ("k", request("slow", "running", **bad)),
        ("k", request("slow", "behind", **bad)),
        ("k", request("slow", "good")),
        request("echo", "done", **bad),
    )
    fleet.send({"run_id": "input"}, {"n": 2}, topic="orders")
    fleet.result("done")
    assert fleet.cli("cancel", check=False).returncode == 2
    assert "--config" in fleet.cli("cancel", f"--topic={orders}", "--dry-run", check=False).stderr
    assert "--audit-key" in fleet.cli("cancel", "--unit=slow", check=False).stderr

    def states():
        return column(cancel(fleet, config, "--label=batch=bad", "--dry-run"), "state")

    until(lambda: states() == {"running": "running", "behind": "queued"}, "the worker's list")
    assert not cancel(fleet, "--until=2020-01-01") and not fleet.read("control")
    ends = cancel(fleet, "--label=batch=bad", "--status=queued", "--wait")
    assert column(ends, "status") == {"behind": "cancelled"}
    assert set(cancel(fleet, "--label=batch=bad", "--wait")) == {"running"}
    held = cancel(fleet, config, f"--topic={orders}", "--wait")
    assert {each["run_id"] for each in fleet.results(2, "charges")} == set(held)
    assert {event["run_id"] for event in fleet.audit("cancel_requested")} == {
        "behind",
        "running",
        *held,
    }

    fleet.open_gate()
    assert fleet.result("good")["status"] == "succeeded"
    assert not rerun(fleet, "--label=batch=bad")
    ends = rerun(fleet, "--label=batch=bad", "--status=cancelled", "--wait")
    assert column(ends, "status") == {"behind": "succeeded", "running": "succeeded"}


def test_a_delayed_request_is_cancelled_by_filters_and_rerun_after_its_topic_has_lost_it(fleet):
    fleet.unit("echo", ["cat"])
    fleet.start()
    fleet.cli("submit", "echo", "--run-id=later", "--delay=30d")
    requests = fleet.topic("requests")

    def await_commit(topic):
        until(lambda: fleet.stack.admin("committed", topic, fleet.name) == "1", "the commit")

    await_commit(requests)
    fleet.stack.admin("delete-before", requests, "1")
    assert column(cancel(fleet, "--status=delayed", "--wait"), "status") == {"later": "cancelled"}
    fleet.await_records("delayed", 2, "%o\x1e")
    assert not cancel(fleet, "--unit=echo")

    assert rerun(fleet, "--status=cancelled")["later"]["action"] == "sent"
    await_commit(fleet.topic("deferred"))
    assert rerun(fleet, "--status=cancelled")["later"]["action"] == "skipped"
    assert column(cancel(fleet, "--unit=echo", "--wait"), "status") == {"later": "cancelled"}


def test_filters_cancel_no_more_than_workers_can_remember(fleet):
    def cancellation(run_id):  # 4,000 of these fill all but 200,000 bytes of the share.
        record = {"schema": "runfleet.control/1", "action": "cancel", "run_id": run_id}
        return json.dumps(record).ljust(7500)

    fleet.send(
        *map(cancellation, ["kept", *map(str, range(3999))]), topic="control", options=["-zlz4"]
    )
    fleet.send(request("old", "kept"), *(request("new", f"n{n}") for n in range(2000)))
    done = fleet.cli("cancel", *signed(fleet), "--unit=new", check=False)
    first = [row["run_id"] for row in rows(done.stdout)]
    assert done.returncode == 1 and 0 < len(first) < 2000
    assert f"{2000 - len(first)} more match and are NOT cancelled" in done.stderr
    assert first == [f"n{n}" for n in range(len(first))]

    fleet.stack.admin("commit", fleet.topic("requests"), fleet.name, "1")
    second = column(cancel(fleet, "--unit=new"), "cancel_asked_at")
    assert len(second) == 2000 and [key for key, at in second.items() if not at] == first
