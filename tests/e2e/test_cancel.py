"""`runfleet cancel` and `runfleet status`."""

import json

import pytest
from harness import until, verdict

CANCELLED = ("cancelled", "cancel_requested")


def gate(run_id, **fields):
    return {"unit": "gate", "run_id": run_id, **fields}


def status(fleet, run_id, *flags):
    return json.loads(fleet.cli("status", run_id, *flags, check=False).stdout)


@pytest.mark.parametrize("guarded", [False, True])
def test_a_running_run_is_killed_also_during_a_drain(fleet, guarded):
    fleet.gated_unit("gate", side_effect=guarded)
    worker = fleet.start("--drain-seconds=600")
    fleet.send(gate("a", idempotency_key="k"), gate("b"))
    fleet.await_starts(2)
    assert status(fleet, "a")["state"] == "running"

    answer = json.loads(fleet.cli("cancel", "a", "--reason=wrong order", "--wait").stdout)
    result = fleet.result("a")
    assert verdict(result) == verdict(answer) == CANCELLED
    assert "while it ran" in result["message"] and "wrong order" in result["message"]
    assert fleet.audit("finished")[0]["cancellation"]["reason"] == "wrong order"
    if guarded:
        assert verdict(fleet.ask(gate("again", idempotency_key="k"))) == CANCELLED

    worker.process.terminate()
    worker.await_log("draining")
    fleet.cli("cancel", "b")
    assert worker.process.wait(30) == 0
    assert verdict(fleet.result("b")) == CANCELLED
    assert len(fleet.starts()) == 2


def test_a_waiting_run_is_answered_without_its_turn_and_its_key_goes_on_in_order(fleet):
    fleet.gated_unit("gate", side_effect=True)
    fleet.start("--slots=1", "--window=16")
    fleet.send(*[("k", gate(name)) for name in "abcd"], gate("other"), {"unit": "gate"})
    fleet.await_starts(1)
    until(lambda: status(fleet, "c")["waits_for"] == "key", "c to be shown behind its key")

    fleet.cli("cancel", "b", "d", "other")
    assert {verdict(result) for result in fleet.results(3)} == {CANCELLED}
    fleet.send(("k", gate("e")))
    fleet.open_gate()
    fleet.results(7)
    assert [name for name in fleet.starts() if len(name) == 1] == ["a", "c", "e"]
    assert len(fleet.starts()) == 4
    assert fleet.ask(gate("new", idempotency_key="b"))["status"] == "succeeded"


def test_a_cancellation_reaches_a_worker_that_starts_later_and_keeps_to_its_tenant(fleet):
    fleet.unit("gate", ["cat"])
    fleet.send(gate("a"), gate("b"), gate("c"))
    fleet.send("not a control record", topic="control")
    fleet.cli("cancel", "a")
    fleet.cli("cancel", "b", "--tenant=another")
    fleet.cli("cancel", "c", "--tenant=default")
    assert status(fleet, "a")["cancel_asked_at"]
    fleet.start()
    results = fleet.results_by_id(3)
    assert [results[name]["status"] for name in "abc"] == ["cancelled", "succeeded", "cancelled"]


def test_a_receipt_answers_before_a_cancellation(fleet):
    fleet.unit("gate", ["cat"], side_effect=True)
    fleet.start()
    fleet.ask(gate("a"))
    done = fleet.cli("cancel", "a", "--wait", check=False)
    assert (done.returncode, json.loads(done.stdout)["status"]) == (1, "succeeded")
    assert fleet.ask(gate("a"))["status"] == "succeeded"


@pytest.mark.parametrize("guarded", [False, True])
def test_a_run_that_waits_for_a_retry_ends_at_once(fleet, guarded):
    extras = {"idempotent": guarded, "retry": {"backoff_seconds": 3600}}
    fleet.unit("gate", "echo x >>/shared/starts; exit 1", guarded, extras)
    fleet.start()
    fleet.send(gate("a"))
    until(lambda: fleet.audit("retrying"), "the first failure")
    fleet.cli("cancel", "a")
    assert (*verdict(fleet.result("a")), fleet.result("a")["attempt"]) == (*CANCELLED, 1)
    if guarded:
        assert verdict(fleet.ask(gate("b", idempotency_key="a"))) == CANCELLED
    assert fleet.starts() == ["x"]


def test_status_reads_only_the_ends_of_the_topics_for_a_recent_run(fleet):
    fleet.unit("gate", ["cat"])
    fleet.start()
    fleet.ask(gate("old", input={"n": 1}))
    for partition in range(4):
        fleet.send(*["{}"] * 5000, topic="results", partition=partition)
    fleet.ask(gate("new"))

    recent, old = status(fleet, "new"), status(fleet, "old")
    assert (recent["state"], recent["status"], recent["unit_id"]) == (
        "finished",
        "succeeded",
        "gate",
    )
    assert recent["records_read"] < 1000
    assert old["result"]["output"] == {"n": 1}
    unknown = fleet.cli("status", "nobody", check=False)
    assert (unknown.returncode, json.loads(unknown.stdout)["state"]) == (1, "unknown")
    assert status(fleet, "nobody", "--since=2999-01-01")["records_read"] < 1000


def test_status_says_what_a_run_waits_for_and_answers_without_redis(fleet):
    fleet.gated_unit("gate", side_effect=True)
    fleet.start()
    fleet.send(gate("a"))
    fleet.await_starts(1)
    fleet.send(gate("b", idempotency_key="a"))
    until(lambda: status(fleet, "b")["waits_for"] == "owner", "the duplicate to wait")
    fleet.open_gate()
    fleet.results(2)
    with fleet.stack.without("redis"):
        assert status(fleet, "b")["status"] == "succeeded"
