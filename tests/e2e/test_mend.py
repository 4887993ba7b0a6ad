"""A Redis that goes back in time, and workers that mend it from the audit trail."""

# ruff: noqa: F811

import contextlib
import json
import signal
from collections import Counter

import pytest
from harness import lines, rows, runfleet, until, verdict
from plain_redis import PlainRedis, redis  # noqa: F401

EFFECT = 'echo "$RUNFLEET_OPERATION_KEY" >>/shared/effects; cat'
TRUSTED = "can be trusted again"


@pytest.fixture(autouse=True)
def units(fleet):
    fleet.unit("charge", EFFECT, side_effect=True)
    fleet.gated_unit("slow", side_effect=True)
    fleet.unit("echo", ["cat"])


def charge(prefix, number):
    request = {"unit": "charge", "run_id": f"{prefix}{number}", "idempotency_key": f"k{number}"}
    return {**request, "input": {"n": 9007199254740993 + number}}


def charge_all(fleet, prefix, numbers):
    fleet.send(*(charge(prefix, number) for number in numbers))
    wanted = [f"{prefix}{number}" for number in numbers]

    def is_answered():
        assert any(worker.process.poll() is None for worker in fleet.workers)
        return set(wanted) <= set(fleet.read("results", "%k\x1e"))

    until(is_answered, "every result")
    results = fleet.results_by_id()
    return [results[run_id] for run_id in wanted]


def effects(fleet):
    path = fleet.shared / "effects"
    return Counter(lines(path.read_text()) if path.exists() else [])


def assert_replayed(fleet, numbers, prefix="again"):
    for number, result in zip(numbers, charge_all(fleet, prefix, numbers), strict=True):
        assert (result["status"], result["output"]) == ("succeeded", charge("", number)["input"])
        assert result["receipt"]["replayed"] and "origin" not in result["receipt"]
    assert set(effects(fleet).values()) == {1}


def reconcile(fleet):
    return rows(fleet.cli("audit", "reconcile", f"--key={fleet.key}.pub", check=False).stdout)


@pytest.mark.parametrize(
    ("loss", "restarts"),
    [
        ("crashing", False),
        ("restoring", True),
        ("failing_over", False),
        ("emptying", True),
        ("overwriting", False),
        ("overwriting", True),
    ],
)
def test_no_effect_is_repeated_after(fleet, redis, loss, restarts):
    worker = fleet.start()
    charge_all(fleet, "kept", range(20))
    with getattr(redis, loss)():
        charge_all(fleet, "lost", range(20, 200))
        if restarts:
            worker.stop()
    if restarts:
        fleet.start()

    assert_replayed(fleet, range(200))
    assert verdict(fleet.ask(charge("new", 200))) == ("succeeded", None)
    restored = sum(event["restored"] for event in fleet.audit("receipts_mended"))
    assert restored == (200 if loss == "emptying" else 180)
    assert reconcile(fleet)[-1]["reconciled"]


def test_a_worker_that_has_started_nothing_notices_old_data_too(fleet, redis):
    first = fleet.start()
    with redis.overwriting():
        charge_all(fleet, "lost", range(3))
        first.stop()
        fleet.start()
    assert_replayed(fleet, range(3))


def test_where_info_is_forbidden_every_new_connection_is_in_doubt(fleet, redis):
    def forbid_info():
        redis("ACL", "SETUSER", "default", "-info")

    forbid_info()
    worker = fleet.start()
    with redis.crashing():
        charge_all(fleet, "lost", range(5))
        worker.process.send_signal(signal.SIGSTOP)
    forbid_info()
    worker.process.send_signal(signal.SIGCONT)
    assert_replayed(fleet, range(5))


def test_a_mend_reads_only_what_follows_the_bookmark(fleet, redis):
    fleet.start("--lease-seconds=5")
    charge_all(fleet, "kept", range(100))
    length = len(fleet.read("audit"))

    def bookmark():
        return sum(json.loads(redis("HGET", f"{fleet.name}:bookmark", "offsets")))

    until(lambda: bookmark() == length, "the bookmark to reach the trail's end")
    with redis.crashing():
        charge_all(fleet, "lost", range(100, 103))
        lost = len(fleet.read("audit")) - length
    assert_replayed(fleet, range(95, 103))
    [event] = fleet.audit("receipts_mended")
    assert (event["records_read"], event["restored"]) == (lost, 3)


def test_a_live_owner_completes_its_run_and_a_dead_one_leaves_it_ambiguous(fleet, redis):
    def slow(run_id, key):
        return {"unit": "slow", "run_id": run_id, "idempotency_key": key}

    flags = ("--lease-seconds=5", "--slots=1")
    victim = fleet.start(*flags)
    with redis.crashing():
        fleet.send(slow("dies", "a"))
        fleet.await_starts(1)
        victim.kill()
        owner = fleet.start(*flags)
        fleet.send(slow("lives", "b"))
        fleet.await_starts(2)
    owner.await_log(TRUSTED)
    fleet.open_gate()
    fleet.send(slow("a-again", "a"), slow("b-again", "b"))

    assert fleet.result("dies")["status"] == fleet.result("a-again")["status"] == "ambiguous"
    assert fleet.result("lives")["status"] == "succeeded"
    assert fleet.result("b-again")["receipt"]["first_run_id"] == "lives"
    assert fleet.starts() == ["dies", "lives"]


def test_a_claim_whose_mark_was_lost_is_not_started_again(fleet, redis):
    worker = fleet.start("--lease-seconds=1")
    fleet.stack.admin("set", fleet.topic("audit"), "max.message.bytes", "100")
    fleet.send({"unit": "slow", "run_id": "r"})
    until(lambda: redis("KEYS", f"{fleet.name}:receipt:*"), "the claim")
    with redis.crashing():
        fleet.stack.admin("set", fleet.topic("audit"), "max.message.bytes", "1000000")
        fleet.await_starts(1)
        worker.kill()
    fleet.open_gate()
    fleet.start("--lease-seconds=1")
    assert verdict(fleet.result("r")) == ("ambiguous", "worker_lost")
    assert fleet.starts() == ["r"]


def test_workers_with_keys_of_their_own_mend_each_others_receipts(fleet, redis):
    keys = [fleet.folder / name for name in ("second.key", "operator.key")]
    for key in keys:
        runfleet("keygen", key)
    first = fleet.start(f"--audit-key={keys[0]}")
    with redis.crashing():
        charge_all(fleet, "lost", range(3))
        fleet.cli("cancel", "nothing", f"--audit-key={keys[1]}")
        first.stop()
    second = fleet.start()
    assert_replayed(fleet, range(3))

    # With the first worker's key lost too, its starts count, and its verdicts do not.
    charge_all(fleet, "own", [3])
    second.stop()
    redis("FLUSHALL")
    third = fleet.start(f"--audit-key={keys[1]}", "--lease-seconds=1")
    assert [each["status"] for each in charge_all(fleet, "doubted", [3])] == ["ambiguous"]
    assert "receipt rebuild --key" in third.log()
    public = [f"--key={key}.pub" for key in keys]
    fleet.cli("receipt", "rebuild", f"--audit-key={fleet.key}", *public)
    assert_replayed(fleet, range(4), "rebuilt")


def test_a_resolution_under_an_operators_own_key_is_named_in_the_log_and_rebuilt(fleet, redis):
    runfleet("keygen", key := fleet.folder / "operator.key")
    fleet.unit("fail", ["false"], side_effect=True)
    worker = fleet.start()
    operation = fleet.ask({"unit": "fail"})["receipt"]["operation_key"]
    with redis.crashing():
        fleet.cli("receipt", "resolve", operation, "--permit", "--reason=x", f"--audit-key={key}")
    worker.await_log(TRUSTED)
    assert "1 resolutions on the trail have no seal" in worker.log()
    fleet.cli("receipt", "rebuild", f"--audit-key={key}", f"--key={fleet.key}.pub")
    assert redis("HGET", f"{fleet.name}:receipt:{operation}", "state") == "permitted"


def test_a_trail_that_does_not_verify_stops_guarded_runs_and_no_others(fleet, redis):
    worker = fleet.start()
    with redis.crashing():
        charge_all(fleet, "lost", [0])
        fleet.send("junk", topic="audit")
    fleet.send(charge("again", 0))
    worker.await_log("its first fault is unreadable")
    assert fleet.ask({"unit": "echo"})["status"] == "succeeded"
    assert "again0" not in fleet.results_by_id()

    fleet.cli("receipt", "rebuild", f"--audit-key={fleet.key}", "--force")
    assert fleet.result("again0")["receipt"]["replayed"]
    assert list(effects(fleet).values()) == [1]


def test_a_worker_with_another_redis_takes_nothing_over(fleet, redis):
    right = fleet.start()
    charge_all(fleet, "first", range(4))
    with contextlib.closing(PlainRedis(fleet.folder)) as other:
        wrong = fleet.start(f"--redis-url={other.url}", wait=False)
        wrong.await_log(f"the worker {right.name} with Redis at 127.0.0.1:{redis.primary.port}")
        assert "this worker objects" in right.log()
        assert other("EXISTS", f"{fleet.name}:epoch") == "0"
        wrong.stop()
    assert_replayed(fleet, range(4))
    assert fleet.audit("receipts_mended") == []


def test_a_worker_that_slept_through_a_takeover_starts_nothing_on_its_old_redis(fleet, redis):
    sleeper = fleet.start()
    sleeper.process.send_signal(signal.SIGSTOP)
    with contextlib.closing(PlainRedis(fleet.folder)) as other:
        successor = fleet.start(f"--redis-url={other.url}")
        charge_all(fleet, "first", range(4))
        successor.stop()
    fleet.send(*(charge("woken", number) for number in range(4)))
    sleeper.process.send_signal(signal.SIGCONT)
    assert_replayed(fleet, range(4))
    assert "has an earlier epoch" in sleeper.log()


def test_the_redis_of_another_fleet_is_left_alone(fleet, redis):
    fleet.start().stop()
    redis("FLUSHALL")
    redis("SET", f"{fleet.name}:epoch", "1-" + "0" * 32)
    fleet.start().await_log("is not this fleet's")
    assert redis("EXISTS", f"{fleet.name}:bookmark") == "0"


def test_a_fleet_from_before_the_bookmark_gets_one_and_needs_no_mend(fleet, redis):
    epoch = "1-" + "a" * 32
    record = {"schema": "runfleet.epoch/1", "epoch": epoch, "replaces": None, "time": "2030-01-01"}
    fleet.send(record, topic="epoch")
    redis("SET", f"{fleet.name}:epoch", epoch)
    with redis.restoring():
        worker = fleet.start()
        charge_all(fleet, "first", range(3))
        assert redis("GET", f"{fleet.name}:epoch") == epoch
        worker.stop()
    fleet.start()
    assert_replayed(fleet, range(3))


def test_reconcile_reports_an_operation_that_started_twice(fleet, redis):
    fleet.start()
    [first, _] = charge_all(fleet, "first", range(2))
    redis("DEL", f"{fleet.name}:receipt:{first['receipt']['operation_key']}")
    charge_all(fleet, "again", range(2))
    finding, summary = reconcile(fleet)
    assert (finding["finding"], finding["run_id"]) == ("started_twice", "again0")
    assert finding["operation_key"] == first["receipt"]["operation_key"]
    assert not summary["reconciled"]
