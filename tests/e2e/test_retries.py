"""Runs that fail, and start again."""

import json
from datetime import datetime

import pytest
from harness import once, runfleet, until, verdict, write_unit

THIRD_TIME = (
    'echo "$RUNFLEET_RUN_ID $RUNFLEET_ATTEMPT" >>/shared/starts; '
    '[ "$RUNFLEET_ATTEMPT" = 3 ] && echo {}'
)


def retry(idempotent=False, **fields):
    return {"idempotent": idempotent, "retry": {"backoff_seconds": 0.05, **fields}}


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.mark.parametrize("guarded", [False, True])
def test_a_retry_keeps_its_key_waiting_and_gives_one_result(fleet, guarded):
    fleet.unit("flaky", THIRD_TIME, guarded, retry(guarded, backoff_seconds=0.2))
    fleet.start()
    fleet.send(*[("k", {"unit": "flaky", "run_id": name}) for name in "ab"])

    assert [(each["status"], each["attempt"]) for each in fleet.results(2)] == [
        ("succeeded", 3)
    ] * 2
    assert fleet.starts() == ["a 1", "a 2", "a 3", "b 1", "b 2", "b 3"]
    first, second, *_ = fleet.audit("retrying")
    assert (first["attempt"], first["reason"]) == (1, "nonzero_exit")
    assert 0.09 <= seconds(first["retry_at"]) - seconds(first["time"]) <= 0.21
    assert 0.19 <= seconds(second["retry_at"]) - seconds(second["time"]) <= 0.41
    assert fleet.result("a")["started_at"] >= second["retry_at"]
    assert len(fleet.audit("started")) == (6 if guarded else 0)


@pytest.mark.parametrize("guarded", [False, True])
def test_waiting_holds_no_slot_and_the_count_survives_a_restart(fleet, guarded):
    extras = retry(guarded, max_attempts=2, backoff_seconds=3600)
    fleet.unit("flaky", THIRD_TIME, guarded, extras)
    fleet.unit("echo", ["cat"])
    worker = fleet.start("--slots=1")
    fleet.send({"unit": "flaky", "run_id": "r"})
    until(lambda: fleet.audit("retrying"), "the first failure")
    assert fleet.ask({"unit": "echo"})["status"] == "succeeded"
    assert json.loads(fleet.cli("status", "r").stdout)["state"] == "retrying"

    worker.stop()
    fleet.start()
    assert (*verdict(fleet.result("r")), fleet.result("r")["attempt"]) == (
        "failed",
        "nonzero_exit",
        2,
    )
    assert fleet.starts() == ["r 1", "r 2"]


def test_a_duplicate_waits_for_the_last_retry(fleet):
    fleet.unit("flaky", THIRD_TIME, True, retry(True))
    fleet.start()
    fleet.send(*[{"unit": "flaky", "run_id": name, "idempotency_key": "k"} for name in "ab"])
    assert [result["status"] for result in fleet.results(2)] == ["succeeded"] * 2
    assert len(fleet.starts()) == 3


@pytest.mark.parametrize("guarded", [False, True])
def test_what_has_run_is_not_reported_as_rejected(fleet, guarded):
    unit = fleet.unit("flaky", THIRD_TIME, guarded, retry(guarded, backoff_seconds=3600))
    worker = fleet.start()
    fleet.send({"unit": "flaky", "run_id": "r"})
    until(lambda: fleet.audit("retrying"), "the first failure")
    worker.stop()
    (unit / "unit.json").unlink()
    fleet.start()

    result = fleet.result("r")
    assert (*verdict(result), result["attempt"]) == ("failed", "retry_refused", 1)
    assert "unit_not_found" in result["message"]


def test_only_the_named_reasons_are_retried_and_never_past_the_deadline(folder):
    write_unit(folder, "exits", "exit 1", extras=retry(on=["timeout"]))
    write_unit(folder, "hangs", "sleep 9", extras=retry(on=["timeout"]), timeout_seconds=1)
    write_unit(folder, "absent", ["no-such-program"], extras=retry())
    write_unit(folder, "late", "exit 1", extras=retry(backoff_seconds=86400))
    write_unit(folder, "upsert", "exit 1", extras=retry(True), side_effect=True)
    soon = datetime.fromtimestamp(datetime.now().timestamp() + 3600).astimezone().isoformat()
    requests = [
        {
            "unit": name,
            "deadline": soon,
            "limits": {"timeout_seconds": 0.2} if name == "hangs" else {},
        }
        for name in ("exits", "hangs", "absent", "late", "upsert")
    ]
    results = once(*requests, flags=[f"--units={folder}"])
    assert [result["attempt"] for result in results] == [1, 3, 1, 1, 3]


def test_a_side_effect_is_not_retried_unless_it_is_idempotent(folder):
    unit = write_unit(folder, "charge", ["cat"], extras=retry(), side_effect=True)
    done = runfleet("unit", "validate", unit, check=False)
    assert (done.returncode, json.loads(done.stdout)["code"]) == (1, "retry_not_safe")
