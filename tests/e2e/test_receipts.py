"""A side effect starts at most once."""

import signal
import time

import pytest
from harness import lines, until, verdict

LEASE = "--lease-seconds=1"


def charge(run_id, cents=1):
    return {"unit": "charge", "run_id": run_id, "idempotency_key": "k", "input": {"cents": cents}}


def test_duplicates_on_two_workers_start_once_and_share_the_result(fleet):
    fleet.partitions = 2
    fleet.gated_unit("charge", side_effect=True)
    fleet.start(LEASE)
    fleet.start(LEASE)
    for partition in range(2):
        fleet.send(*[charge(f"r{partition}{n}") for n in range(5)], partition=partition)
    [winner] = fleet.await_starts(1)

    # It outlives its first lease, so only renewals keep the others waiting.
    key = f"{fleet.name}:receipt:{fleet.audit('started')[0]['operation_key']}"
    first_end = int(fleet.stack.redis("HGET", key, "lease_until"))
    until(lambda: int(fleet.stack.redis("HGET", key, "updated_at")) > first_end, "renewals")
    fleet.open_gate()

    results = fleet.results_by_id(10)
    assert fleet.starts() == [winner]
    assert {result["status"] for result in results.values()} == {"succeeded"}
    for run_id, result in results.items():
        assert result["receipt"]["replayed"] == (run_id != winner)
        assert result["receipt"].get("first_run_id", winner) == winner
    assert len(fleet.audit("started")) == 1
    assert len(fleet.audit("finished")) == 10


def test_a_key_with_other_input_is_a_conflict(fleet):
    fleet.gated_unit("charge", side_effect=True)
    fleet.open_gate()
    fleet.start()
    assert fleet.ask(charge("a"))["status"] == "succeeded"
    assert verdict(fleet.ask(charge("b", cents=2))) == ("rejected", "idempotency_conflict")
    assert fleet.starts() == ["a"]


def test_a_failure_is_replayed_too_and_a_receipt_answers_before_any_refusal(fleet):
    unit = fleet.unit("charge", "echo x >>/shared/starts; exit 3", side_effect=True)
    worker = fleet.start()
    assert fleet.ask(charge("a"))["exit_code"] == 3
    late = fleet.ask({**charge("b"), "deadline": "2001-01-01T00:00:00Z"})
    worker.stop()
    (unit / "unit.json").unlink()
    fleet.start()
    removed = fleet.ask(charge("c"))

    assert verdict(late) == verdict(removed) == ("failed", "nonzero_exit")
    assert len(fleet.starts()) == 1


def test_a_run_that_never_started_releases_its_claim(fleet):
    fleet.unit("charge", ["/shared/later"], side_effect=True)
    fleet.start()
    assert verdict(fleet.ask(charge("a"))) == ("failed", "command_not_found")
    (fleet.shared / "later").write_text("#!/bin/sh\necho {}\n")
    (fleet.shared / "later").chmod(0o755)
    assert fleet.ask(charge("b"))["status"] == "succeeded"
    assert len(fleet.audit("released")) == 1


def test_after_a_crash_it_is_ambiguous_unless_the_unit_is_idempotent(fleet):
    fleet.gated_unit("charge", side_effect=True)
    fleet.gated_unit("upsert", side_effect=True, extras={"idempotent": True})
    first = fleet.start(LEASE)
    fleet.send(charge("once"), {"unit": "upsert", "run_id": "again"})
    fleet.await_starts(2)
    first.kill()
    fleet.open_gate()
    fleet.start(LEASE)

    results = fleet.results_by_id(2)
    assert verdict(results["once"]) == ("ambiguous", "worker_lost")
    assert results["again"]["output"] == {"attempt": 2}
    assert sorted(fleet.starts()) == ["again", "again", "once"]


def test_a_late_owner_completes_what_was_ambiguous(fleet):
    fleet.gated_unit("charge", side_effect=True)
    first = fleet.start(LEASE)
    fleet.send(charge("a"))
    fleet.await_starts(1)
    first.process.send_signal(signal.SIGSTOP)
    fleet.start(LEASE)
    assert fleet.result("a")["status"] == "ambiguous"

    fleet.open_gate()
    first.process.send_signal(signal.SIGCONT)
    until(lambda: fleet.result("a")["status"] == "succeeded", "its definite result")
    assert fleet.ask(charge("b"))["status"] == "succeeded"
    assert fleet.starts() == ["a"]


def test_without_redis_guarded_runs_wait_and_the_others_go_on(fleet):
    fleet.gated_unit("charge", side_effect=True)
    fleet.unit("echo", ["cat"])
    fleet.start("--slots=2")
    fleet.send({"unit": "charge", "run_id": "running"})
    fleet.await_starts(1)

    with fleet.stack.without("redis"):
        fleet.open_gate()
        fleet.send(*[{"unit": "charge", "run_id": f"w{n}"} for n in range(3)])
        assert fleet.ask({"unit": "echo"})["status"] == "succeeded"
        assert fleet.starts() == ["running"]
        assert len(fleet.results()) == 1

    assert {result["status"] for result in fleet.results(5)} == {"succeeded"}
    assert sorted(fleet.starts()) == ["running", "w0", "w1", "w2"]


def test_a_second_signal_leaves_a_guarded_run_ambiguous_at_once(fleet):
    fleet.gated_unit("charge", side_effect=True)
    first = fleet.start("--lease-seconds=3600")
    fleet.send(charge("a"))
    fleet.await_starts(1)
    first.process.terminate()
    first.await_log("draining")
    first.stop()

    assert len(fleet.audit("interrupted")) == 1
    fleet.start()
    assert verdict(fleet.result("a")) == ("ambiguous", "worker_lost")
    assert fleet.starts() == ["a"]


def test_runs_that_were_claimed_ahead_and_then_held_up_are_announced_again(fleet):
    """Each gate shuts the only slot, so whatever was claimed behind it waits there."""
    fleet.unit("quick", 'echo "$RUNFLEET_RUN_ID" >>/shared/effects; echo {}', side_effect=True)
    fleet.gated_unit("slow", side_effect=True)
    quick = [{"unit": "quick", "run_id": f"quick-{n}"} for n in range(400)]
    gates = {100 * n: {"unit": "slow", "run_id": f"slow-{n}"} for n in (1, 2, 3)}
    fleet.send(*(each for n, one in enumerate(quick) for each in (gates.get(n), one) if each))
    fleet.start("--slots=1")

    held = set()
    for n in (1, 2, 3):
        fleet.await_starts(n)
        if not held:
            time.sleep(1.1)  # EARLY_CLAIM_PATIENCE_MS
            begun = {*lines((fleet.shared / "effects").read_text()), *fleet.starts()}
            held = {each["run_id"] for each in fleet.audit("started")} - begun
        fleet.open_gate(f"slow-{n}")
    assert {each["status"] for each in fleet.results(403)} == {"succeeded"}
    assert sorted(lines((fleet.shared / "effects").read_text())) == sorted(
        each["run_id"] for each in quick
    )
    if not held:
        pytest.skip("this host was too slow for the worker to claim ahead")
    assert held <= {each["run_id"] for each in fleet.audit("released")}
    assert fleet.verify()["verified"]


def test_a_damaged_receipt_holds_up_only_its_own_runs(fleet):
    fleet.gated_unit("charge", side_effect=True)
    worker = fleet.start("--slots=1")
    fleet.send(charge("running"))
    fleet.await_starts(1)
    key = f"{fleet.name}:receipt:{fleet.audit('started')[0]['operation_key']}"
    fleet.stack.redis("RENAME", key, f"{key}:kept")
    fleet.stack.redis("SET", key, "no hash")

    others = [f"other{number}" for number in range(30)]
    fleet.send(charge("again"), *({"unit": "charge", "run_id": each} for each in others))
    fleet.open_gate()
    assert sorted(fleet.results_by_id(30)) == sorted(others)
    assert worker.log().count(f"cannot use the receipt {key}: WRONGTYPE") == 1
    assert "is back" not in worker.log()

    fleet.stack.redis("RENAME", f"{key}:kept", key)
    assert fleet.result("running")["status"] == "succeeded"
    assert fleet.result("again")["receipt"]["first_run_id"] == "running"
    assert sorted(fleet.starts()) == sorted(["running", *others])


@pytest.mark.parametrize("denied", ["hset", "pexpire"])
def test_a_start_that_redis_fails_is_tried_again_under_the_same_claim(fleet, denied):
    fleet.gated_unit("charge", side_effect=True)
    fleet.unit("echo", ["cat"])
    fleet.open_gate()
    worker = fleet.start(LEASE, "--slots=1", fleet.redis_user())
    # That holds the run between its claim and its start.
    fleet.stack.admin("set", fleet.topic("audit"), "max.message.bytes", "100")
    fleet.send(charge("r"))
    until(lambda: fleet.stack.redis("KEYS", f"{fleet.name}:receipt:*").strip(), "the claim")
    fleet.redis_user(f"-{denied}")
    fleet.stack.admin("set", fleet.topic("audit"), "max.message.bytes", "1000000")
    worker.await_log("cannot use the receipt")

    fleet.send({"unit": "echo", "run_id": "other"})
    assert fleet.result("other")["status"] == "succeeded"
    assert fleet.starts() == []
    fleet.redis_user()
    assert (fleet.result("r")["status"], fleet.result("r")["attempt"]) == ("succeeded", 1)
    assert (fleet.starts(), fleet.audit("released")) == (["r"], [])
