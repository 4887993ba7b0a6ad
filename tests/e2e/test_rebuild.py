"""`runfleet receipt rebuild`, after Redis is lost."""

import json

from harness import checked, rows, until, verdict
from test_resolving import BRIEF

EFFECT = 'echo "$RUNFLEET_RUN_ID" >>/shared/starts; '


def request(unit, run_id):
    return {"unit": unit, "run_id": run_id, "input": {"n": 9007199254740993}}


def rebuild(fleet, *flags, **options):
    return fleet.cli("receipt", "rebuild", f"--audit-key={fleet.key}", *flags, **options)


def test_flushing_rebuilding_and_reading_from_zero_repeats_no_effect(fleet):
    fleet.unit("charge", EFFECT + "cat", side_effect=True)
    fleet.unit("decline", EFFECT + "exit 3", side_effect=True)
    fleet.unit("absent", ["/shared/later"], side_effect=True)
    fleet.gated_unit("gate", side_effect=True)
    first = fleet.start(*BRIEF)
    for unit in ("charge", "decline", "absent"):
        fleet.ask(request(unit, unit))
    fleet.send(*[request("gate", name) for name in ("lost", "paid", "unpaid")])
    fleet.await_starts(5)
    first.kill()
    fleet.open_gate()
    second = fleet.start(*BRIEF)
    until(lambda: len(fleet.results_by_id()) == 6, "every verdict")
    second.stop()
    for name, decision in (("paid", "--outcome=succeeded"), ("unpaid", "--permit")):
        named = ("--unit=gate", f"--idempotency-key={name}", f"--audit-key={fleet.key}")
        fleet.cli("receipt", "resolve", *named, decision, "--reason=checked")
    page = fleet.cli("audit", "report").stdout
    resolved = {each["run_id"]: each["resolved"] for each in json.loads(page)["ambiguous"]}
    assert (resolved["lost"], resolved["unpaid"]["resolution"]) == (None, "permit")
    assert "no loss is known" in rebuild(fleet, check=False).stderr

    fleet.stack.redis("FLUSHALL")
    counts = json.loads(rebuild(fleet).stdout)
    assert [counts[key] for key in ("completed", "ambiguous", "permitted")] == [3, 1, 1]
    before = len(fleet.results())
    fleet.stack.admin("commit", fleet.topic("requests"), fleet.name, "0")
    fleet.start()
    results = fleet.results_by_id(before + 6)

    assert sorted(fleet.starts()) == ["charge", "decline", "lost", "paid", "unpaid", "unpaid"]
    assert results["charge"]["output"] == {"n": 9007199254740993}
    assert results["charge"]["receipt"]["replayed"]
    assert (results["decline"]["exit_code"], results["lost"]["status"]) == (3, "ambiguous")
    assert (results["paid"]["output"], results["unpaid"]["attempt"]) == ({}, 2)
    assert verdict(results["absent"]) == ("failed", "command_not_found")
    assert fleet.verify()["verified"]


def test_without_the_results_topic_a_result_has_the_audited_output_or_says_that_it_lacks_it(fleet):
    fleet.unit("charge", EFFECT + "cat", side_effect=True)
    fleet.unit("shy", EFFECT + "cat", side_effect=True, audit_settings={"enabled": False})
    worker = fleet.start("--audit-content")
    for unit in ("charge", "shy"):
        fleet.ask(request(unit, unit))
    nowhere = {fleet.topic("requests"): {"results_topic": fleet.topic("elsewhere")}}
    topics = f"--topics={json.dumps(nowhere)}"
    fleet.cli("topics", "create", topics)

    for _ in range(2):  # The second time, the trail also has the replays of rebuilt results.
        worker.stop()
        fleet.stack.redis("FLUSHALL")
        assert json.loads(rebuild(fleet, topics).stdout)["without_output"] == 1
        worker = fleet.start("--audit-content")
        whole, bare = (fleet.ask(request(unit, unit)) for unit in ("charge", "shy"))
        assert (whole["output"], whole["receipt"]["output_lost"]) == (
            {"n": 9007199254740993},
            False,
        )
        assert (bare["status"], bare["output"], bare["receipt"]["output_lost"]) == (
            "succeeded",
            None,
            True,
        )
        assert "only the digest of its output" in bare["message"]
    assert len(fleet.starts()) == 2


def test_a_run_that_outlives_the_loss_completes_its_rebuilt_receipt(fleet):
    fleet.gated_unit("gate", side_effect=True)
    fleet.start("--lease-seconds=3600")
    fleet.send(request("gate", "a"))
    fleet.await_starts(1)
    fleet.stack.redis("FLUSHALL")
    assert json.loads(rebuild(fleet).stdout)["ambiguous"] == 1
    fleet.open_gate()
    fleet.result("a")
    assert [each["status"] for each in rows(fleet.cli("receipt", "list").stdout)] == ["succeeded"]


def test_a_damaged_trail_rebuilds_nothing_unless_that_is_forced(fleet):
    fleet.unit("charge", EFFECT + "cat", side_effect=True)
    fleet.start()
    fleet.ask(request("charge", "a"))
    fleet.send("junk", topic="audit")
    fleet.stack.redis("FLUSHALL")
    assert "--force" in rebuild(fleet, check=False).stderr
    assert fleet.stack.redis("EXISTS", f"{fleet.name}:epoch") == "0"
    assert json.loads(rebuild(fleet, "--force").stdout)["completed"] == 1
    event = checked("audit", fleet.cli("audit", "replay", "--event=receipts_rebuilt").stdout)
    assert event["trail_is_whole"] is False


def test_a_trail_that_was_deleted_is_not_taken_for_whole(fleet):
    fleet.unit("charge", EFFECT + "cat", side_effect=True)
    worker = fleet.start()
    fleet.ask(request("charge", "a"))
    worker.stop()
    fleet.stack.admin("recreate", fleet.topic("audit"))
    fleet.start().stop()
    fleet.stack.redis("FLUSHALL")
    assert "may lack starts" in rebuild(fleet, check=False).stderr


def test_a_rebuilt_receipt_lasts_as_long_as_its_worker_meant_it_to(fleet):
    fleet.unit("charge", EFFECT + "cat", side_effect=True)
    fleet.start("--receipt-days=365")
    key = fleet.ask(request("charge", "a"))["receipt"]["operation_key"]
    fleet.stack.redis("FLUSHALL")
    rebuild(fleet)
    assert int(fleet.stack.redis("TTL", f"{fleet.name}:receipt:{key}")) > 364 * 86400
