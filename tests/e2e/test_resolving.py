"""`runfleet receipt`, and a Redis that cannot be trusted."""

import contextlib
import json
import signal
import subprocess

import pytest
from harness import dead_address, rows, until, verdict

BRIEF = ("--lease-seconds=1", "-Xsession.timeout.ms=1000")


def charge(run_id, key="k"):
    return {"unit": "charge", "run_id": run_id, "idempotency_key": key}


def resolve(fleet, *flags, **options):
    named = ("--unit=charge", "--idempotency-key=k", f"--audit-key={fleet.key}")
    return fleet.cli("receipt", "resolve", *named, *flags, **options)


def make_ambiguous(fleet):
    fleet.gated_unit("charge", side_effect=True)
    first = fleet.start(*BRIEF)
    fleet.send(charge("a"))
    fleet.await_starts(1)
    assert "still started" in resolve(fleet, "--permit", "--reason=x", check=False).stderr
    first.kill()
    fleet.open_gate()
    fleet.start(*BRIEF)
    assert fleet.result("a")["status"] == "ambiguous"


def test_an_operator_records_the_outcome_of_an_ambiguous_run(fleet):
    make_ambiguous(fleet)
    fleet.ask(charge("other", "j"))
    [listed] = rows(fleet.cli("receipt", "list", "--state=ambiguous").stdout)
    assert (listed["run_id"], listed["unit_id"], listed["idempotency_key"]) == ("a", "charge", "k")
    assert len(rows(fleet.cli("receipt", "list").stdout)) == 2
    for flags in (["--outcome=succeeded"], ["--reason=x"], ["--outcome=failed", "--reason= "]):
        assert resolve(fleet, *flags, check=False).returncode == 2

    resolve(fleet, "--outcome=succeeded", '--output={"n": 9007199254740993}', "--reason=paid")
    assert json.loads(fleet.cli("status", "a").stdout)["status"] == "succeeded"
    result = fleet.ask(charge("b"))
    assert (result["output"], result["receipt"]["origin"]) == ({"n": 9007199254740993}, "operator")
    shown = json.loads(fleet.cli("receipt", "show", listed["operation_key"]).stdout)
    assert (shown["state"], shown["starts"]) == ("completed", 1)
    assert "final" in resolve(fleet, "--permit", "--reason=x", check=False).stderr

    [event] = fleet.audit("receipt_resolved")
    assert (event["resolution"], event["justification"]) == ("succeeded", "paid")
    assert fleet.verify()["verified"]
    assert fleet.starts() == ["a", "other"]


def test_a_permit_and_a_resend_run_it_again_under_its_id(fleet):
    make_ambiguous(fleet)
    resolve(fleet, "--permit", "--resend", "--reason=the bank has no trace of it")
    until(lambda: fleet.result("a")["status"] == "succeeded", "the second start")
    assert fleet.result("a")["output"] == {"attempt": 2}
    assert fleet.starts() == ["a", "a"]


def test_a_permit_after_a_failure_is_good_for_one_start(fleet):
    fleet.unit("charge", "echo x >>/shared/starts; exit 3", side_effect=True)
    fleet.start()
    fleet.ask(charge("a"))
    resolve(fleet, "--permit", "--reason=x")
    resolve(fleet, "--permit", "--reason=twice is still once")
    assert [fleet.ask(charge(name))["attempt"] for name in "bc"] == [2, 2]
    resolve(fleet, "--outcome=failed", "--reason=give up")
    assert verdict(fleet.ask(charge("d"))) == ("failed", "resolved_as_failed")
    assert len(fleet.starts()) == 2


def test_receipts_outlive_the_request_topics_retention(fleet):
    day = 86_400_000
    fleet.unit("charge", ["cat"], side_effect=True)
    fleet.create_topics()
    fleet.stack.admin("set", fleet.topic("requests"), "retention.ms", str(90 * day))
    fleet.start()
    key = fleet.ask(charge("a"))["receipt"]["operation_key"]
    assert 97 * day < int(fleet.stack.redis("PTTL", f"{fleet.name}:receipt:{key}")) < 99 * day
    assert "raise --receipt-days" in fleet.start("--receipt-days=5", wait=False).await_log("serves")


def assert_only_guarded_runs_wait(fleet, worker, message):
    fleet.send(charge("waits", "j"))
    worker.await_log(message)
    assert fleet.ask({"unit": "echo"})["status"] == "succeeded"
    assert "waits" not in fleet.starts()


@pytest.fixture
def shop(fleet):
    fleet.gated_unit("charge", side_effect=True)
    fleet.unit("echo", ["cat"])
    fleet.open_gate()
    return fleet


def test_an_emptied_redis_and_a_damaged_trail_stop_guarded_runs_until_an_operator_accepts_it(shop):
    reset = ("receipt", "reset", f"--audit-key={shop.key}", "--reason=the disk is gone")
    worker = shop.start()
    shop.ask(charge("a"))
    assert "no loss is known" in shop.cli(*reset, check=False).stderr
    shop.send("junk", topic="audit")
    shop.stack.redis("FLUSHALL")
    assert_only_guarded_runs_wait(shop, worker, "the audit trail may lack starts")

    shop.cli(*reset)
    assert shop.result("waits")["status"] == "succeeded"
    event = shop.cli("audit", "replay", "--event=receipts_reset", check=False).stdout
    assert json.loads(event)["justification"] == "the disk is gone"


def test_a_run_that_is_under_way_restores_its_receipt_in_an_emptied_redis(fleet):
    fleet.gated_unit("charge", side_effect=True)
    fleet.start("--lease-seconds=1")
    fleet.send(charge("a"))
    fleet.await_starts(1)
    fleet.stack.redis("FLUSHALL")
    until(lambda: fleet.cli("receipt", "list", "--state=started").stdout, "a renewal")
    fleet.open_gate()
    assert fleet.result("a")["receipt"]["state"] == "completed"


@contextlib.contextmanager
def evicting(stack):
    stack.redis("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
    try:
        yield
    finally:
        stack.redis("CONFIG", "SET", "maxmemory-policy", "noeviction")


@pytest.mark.parametrize("denied", ["-config", "-info"])
def test_an_evicting_redis_stops_guarded_runs_whichever_command_is_forbidden(shop, denied):
    with evicting(shop.stack):
        worker = shop.start(shop.redis_user(denied))
        assert_only_guarded_runs_wait(shop, worker, "maxmemory-policy allkeys-lru")
    assert shop.result("waits")["status"] == "succeeded"


def test_eviction_is_noticed_when_it_is_turned_on_later_and_can_be_accepted(shop):
    worker = shop.start()
    with evicting(shop.stack):
        assert_only_guarded_runs_wait(shop, worker, "--allow-eviction")
        worker.stop()
        shop.start("--allow-eviction")
        assert shop.result("waits")["status"] == "succeeded"


def test_a_guarded_run_starts_only_once_a_replica_has_its_receipt(shop):
    worker = shop.start("--redis-replicas=1", "--lease-seconds=2")
    assert_only_guarded_runs_wait(shop, worker, "only 0 of 1")

    shop.stack.redis("CONFIG", "SET", "repl-diskless-sync-delay", "0")
    with dead_address() as address:
        port = address.rpartition(":")[2]
    primary = shop.env["RUNFLEET_REDIS_URL"].rpartition(":")[2]
    argv = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--dir", shop.folder]
    with subprocess.Popen([*argv, "--replicaof", "127.0.0.1", primary]) as replica:
        try:
            assert shop.result("waits")["attempt"] == 1
        finally:
            replica.kill()
    assert shop.starts() == ["waits"]


def test_what_was_evicted_is_not_forgiven_with_the_policy(shop):
    worker = shop.start()
    shop.ask(charge("a"))
    shop.stack.redis("CONFIG", "SET", "maxmemory-policy", "volatile-lru", "maxmemory", "1")
    try:
        until(lambda: not shop.cli("receipt", "list").stdout, "the receipt's eviction")
    finally:
        shop.stack.redis("CONFIG", "SET", "maxmemory-policy", "noeviction", "maxmemory", "0")
    shop.send(charge("b"))
    worker.await_log("has evicted keys")
    assert shop.result("b")["receipt"]["replayed"]
    assert shop.starts() == ["a"]


def test_a_cancelled_run_can_be_permitted_and_an_older_failure_hides_no_doubt(fleet):
    fleet.gated_unit("charge", side_effect=True)
    first = fleet.start(*BRIEF)
    fleet.send(charge("a"))
    fleet.await_starts(1)
    fleet.cli("cancel", "a", "--wait")
    resolve(fleet, "--permit", "--resend", "--reason=cancelled by mistake")
    fleet.await_starts(2)
    first.kill()
    fleet.start(*BRIEF)
    until(lambda: fleet.result("a")["status"] == "ambiguous", "the second verdict")
    answer = json.loads(fleet.cli("status", "a").stdout)
    assert (answer["status"], answer["attempt"]) == ("ambiguous", 2)


def test_a_late_owner_tells_the_truth_even_against_an_operator(fleet):
    fleet.gated_unit("charge", side_effect=True)
    first = fleet.start(*BRIEF)
    fleet.send(charge("a"))
    fleet.await_starts(1)
    first.process.send_signal(signal.SIGSTOP)
    fleet.start(*BRIEF)
    assert fleet.result("a")["status"] == "ambiguous"
    resolve(fleet, "--outcome=failed", "--reason=x")
    fleet.open_gate()
    first.process.send_signal(signal.SIGCONT)
    first.await_log("after an operator resolved")
    until(lambda: fleet.result("a")["status"] == "succeeded", "its own result")
