"""Records that wait hold back no other, however many they are."""

import json
import re
from pathlib import Path

from harness import until, verdict
from machines import is_sanitized

NOTE_START = 'echo "$RUNFLEET_RUN_ID" >>/shared/starts; echo {}'


def peak_mib(worker):
    status = Path(f"/proc/{worker.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


def requests(unit, count, key=""):
    return [(key, {"unit": unit, "run_id": f"{key or unit}-{n}"}) for n in range(count)]


def test_another_key_runs_behind_a_million_records_in_little_memory(fleet):
    fleet.gated_unit("gate")
    fleet.unit("echo", ["cat"])
    count = 20_000 if is_sanitized() else 1_000_000
    fleet.send(*[("hot", '{"unit": "gate"}')] * count, ("cold", {"unit": "echo", "run_id": "r"}))
    worker = fleet.start()
    assert fleet.result("r")["status"] == "succeeded"
    assert len(fleet.starts()) <= 1
    assert is_sanitized() or peak_mib(worker) < 96
    worker.kill()


def test_parked_records_keep_their_order_through_a_kill_and_can_be_cancelled(fleet):
    fleet.gated_unit("gate")
    fleet.unit("note", NOTE_START)
    workers = [fleet.start("--window=16", wait=n == 0) for n in range(3)]
    for worker in workers:
        worker.await_log(" serves ")
    waiting = [(key, {"unit": "note", "run_id": f"{key}-{n}"}) for n in range(150) for key in "ab"]
    gates = [(key, {"unit": "gate", "run_id": key}) for key in "ab"]
    fleet.send(*gates, *waiting, ("c", {"unit": "note", "run_id": "c"}))
    owner = next(each for each in workers if each.name == fleet.result("c")["worker"])
    fleet.cli("cancel", "b-140")
    assert fleet.result("b-140")["status"] == "cancelled"
    notes = f"{fleet.name}:legacy:{fleet.topic('requests')}:0"
    until(lambda: "spans" in fleet.stack.redis("HGET", notes, "notes"), "the notes")

    owner.kill()
    fleet.open_gate()
    until(lambda: len(fleet.results_by_id()) == 303, "every result")
    for key in "ab":
        expected = [f"{key}-{n}" for n in range(150) if (key, n) != ("b", 140)]
        assert [each for each in fleet.starts() if each.startswith(f"{key}-")] == expected
    assert fleet.starts().count("c") == 1


def test_more_retries_than_the_window_holds_stop_nothing_and_keep_their_count(fleet):
    script = '[ "$RUNFLEET_ATTEMPT" = 2 ] && echo {}'
    fleet.unit("soon", script, extras={"retry": {"backoff_seconds": 1}})
    fleet.unit("never", script, extras={"retry": {"backoff_seconds": 3600}})
    fleet.start("--window=16")
    fleet.send(*requests("never", 60), *requests("soon", 60))
    results = fleet.results(60)
    assert {(each["run_id"][:4], each["status"], each["attempt"]) for each in results} == {
        ("soon", "succeeded", 2)
    }
    due = {each["run_id"]: each["retry_at"] for each in fleet.audit("retrying")}
    assert all(each["started_at"] >= due[each["run_id"]] for each in results)

    fleet.cli("cancel", "never-59")
    assert (fleet.result("never-59")["status"], fleet.result("never-59")["attempt"]) == (
        "cancelled",
        1,
    )


def test_guarded_runs_that_wait_for_redis_let_unguarded_ones_pass(fleet):
    fleet.unit("charge", NOTE_START, side_effect=True)
    fleet.unit("echo", ["cat"])
    fleet.start("--window=32")
    with fleet.stack.without("redis"):
        fleet.send(*requests("charge", 300), {"unit": "echo", "run_id": "free"})
        assert fleet.result("free")["status"] == "succeeded"
        assert fleet.starts() == []
    assert {verdict(each) for each in fleet.results(301)} == {("succeeded", None)}
    assert sorted(fleet.starts()) == sorted(f"charge-{n}" for n in range(300))


def test_parked_records_that_retention_deletes_are_audited_and_the_rest_run(fleet):
    fleet.gated_unit("gate")
    fleet.unit("note", NOTE_START)
    fleet.start("--window=16")
    fleet.send(
        ("k", {"unit": "gate"}), *requests("note", 200, "k"), {"unit": "note", "run_id": "r"}
    )
    fleet.result("r")
    fleet.stack.admin("delete-before", fleet.topic("requests"), 151)
    fleet.open_gate()

    fleet.result("k-199")
    lost = {
        offset
        for each in fleet.audit("offsets_expired")
        for offset in range(each["first_offset"], each["last_offset"] + 1)
    }
    answered = {json.loads(text)["source"]["offset"] for text in fleet.read("results")}
    assert lost and max(lost) == 150
    assert sorted([*lost, *answered]) == list(range(202))
