"""A bound topic waits, and loses nothing, while an operator's fault stops its unit."""

import json

from harness import once, rows, until, verdict
from publishing import Team, listed, write_project
from test_monitoring import Watched
from test_policy import write_config


def bind(fleet, **policy):
    topics = {fleet.topic("orders"): {"unit": "charge", "start": "earliest", **policy}}
    config = write_config(fleet.folder, topics)
    fleet.cli("topics", "create", "--partitions=1", config)
    return config


def order(fleet, *numbers, key=""):
    for number in numbers:
        header = f"-Hrunfleet-run-id=order-{number}"
        fleet.send((key, {"n": number}), topic="orders", options=[header])


def await_hold(fleet, reason):
    def held():
        holds = listed(fleet, "top")[0]["holds"]
        return [hold for hold in holds if hold["reason"] == reason]

    return until(held, f"a hold for {reason}")[0]


def test_a_missing_unit_holds_its_topic_visibly_and_it_goes_on_in_order(fleet):
    config, team = bind(fleet), Team(fleet)
    watched = Watched(fleet, config, team.trust, "--slots=1")
    metric = f'topic_held{{topic="{fleet.topic("orders")}"}}'
    assert watched.metrics()[metric] == 0
    order(fleet, 0, 1, 2, 3)
    fleet.send(*[{"n": n} for n in range(4, 40)], topic="orders")

    assert await_hold(fleet, "unit_not_found")["topic"] == fleet.topic("orders")
    watched.await_metric("waiting_requests", 40)
    assert watched.await_metric("slots_free", 1)[metric] == 1
    assert watched.get("/readyz")[0] == 200
    [status] = listed(fleet, "status", "order-1", config, f"--topic={fleet.topic('orders')}")
    assert (status["state"], status["waits_for"]) == ("waiting", "operator")
    assert 'there is no unit "charge"' in status["message"]

    assert verdict(fleet.ask({"exec": {"argv": ["true"]}})) == ("succeeded", None)
    fleet.cli("cancel", "order-0", "order-2")
    assert [fleet.result(f"order-{n}")["status"] for n in (0, 2)] == ["cancelled"] * 2
    assert len(fleet.results()) == 3 and fleet.read("dead") == []
    assert watched.worker.log().count("is held until this is mended (unit_not_found)") == 1

    team.publish(team.write("charge", "paid"))
    ran = [each for each in fleet.results(41) if each["output"] == {"says": "paid"}]
    ran.sort(key=lambda each: (each["started_at"], each["finished_at"]))
    assert [each["source"]["offset"] for each in ran] == [1, *range(3, 40)]
    watched.await_metric(metric, 0)
    watched.worker.await_log(f"the topic {fleet.topic('orders')} goes on")


def test_a_hold_outlasts_its_worker_and_a_grant_ends_it(fleet):
    fleet.unit("charge", ["cat"], side_effect=True)
    config = bind(fleet)
    worker = fleet.start(config)
    order(fleet, 0, 1, key="ada")
    await_hold(fleet, "mount_not_allowed")
    worker.stop()
    assert fleet.results() == [] and fleet.audit("finished") == []

    fleet.start(bind(fleet, mounts=[f"{fleet.shared}:rw"]))
    assert [each["output"] for each in fleet.results(2)] == [{"n": 0}, {"n": 1}]


def test_a_revocation_lost_files_and_a_failing_build_hold_it_in_turn(fleet):
    config, team = bind(fleet), Team(fleet)
    team.release("charge", 1)
    team.revoke("charge@1")
    worker = fleet.start(config, team.trust)
    order(fleet, 0)
    await_hold(fleet, "unit_revoked")

    team.publish(write_project(team.folder, "charge", "echo no compiler >&2; exit 1", version=2))
    await_hold(fleet, "build_failed")
    assert "the build's output ended with: no compiler" in worker.log()

    worker.stop()
    team.release("charge", 3, version=3)
    for key in fleet.stack.redis("KEYS", f"{fleet.name}:blob:*").split():
        fleet.stack.redis("DEL", key)
    fleet.start(config, team.trust)
    await_hold(fleet, "files_unavailable")
    team.release("charge", 3, version=3)
    assert [each["output"] for each in fleet.results(1)] == [{"says": 3}]


def test_a_missing_secret_holds_it_but_a_bad_record_is_rejected(fleet):
    fleet.unit(
        "charge",
        ["cat"],
        extras={"mounts": []},
        environment_variables=[{"name": "KEY", "secret_ref": "payments.key"}],
        input_contract_ref="contract://order",
        files={"contracts/order.json": {"type": "object", "required": ["n"]}},
    )
    config = bind(fleet, secrets={"charge": ["payments.key"]})
    (fleet.folder / "secrets").mkdir()
    fleet.start(config, f"--secrets-dir={fleet.folder}/secrets")
    order(fleet, 0)
    await_hold(fleet, "secret_not_found")
    fleet.send({"wrong": 1}, topic="orders")
    dry = ["-Hrunfleet-dry-run=1", "-Hrunfleet-run-id=dry"]
    fleet.send({"n": 2}, topic="orders", options=dry)
    assert verdict(fleet.result("dry")) == ("rejected", "secret_not_found")

    (fleet.folder / "key").write_text("sk_live_123")
    (fleet.folder / "key").rename(fleet.folder / "secrets/payments.key")
    reasons = {each["source"]["offset"]: each["reason"] for each in fleet.results(3)}
    assert reasons == {0: None, 1: "input_invalid", 2: "secret_not_found"}


def test_a_command_that_cannot_start_holds_it_and_each_effect_happens_once(fleet):
    fleet.unit("charge", ["/shared/charge"], side_effect=True)
    config = bind(fleet, mounts=[f"{fleet.shared}:rw"])
    fleet.start(config, "--slots=4")
    order(fleet, 0, 1, 2)
    await_hold(fleet, "command_not_found")
    assert fleet.results() == []

    # The first run outlasts the test's wait for the others, which must not wait for its end.
    script = fleet.folder / "charge"
    script.write_text(
        '#!/bin/sh\necho "$RUNFLEET_RUN_ID" >>/shared/starts\n'
        "until [ -e /shared/all ]; do sleep 0.02; done; cat\n"
    )
    script.chmod(0o755)
    script.rename(fleet.shared / "charge")
    assert fleet.await_starts(3)[0] == "order-0"
    until(lambda: listed(fleet, "top")[0]["holds"] == [], "the hold to end")
    fleet.open_gate()
    assert [(each["status"], each["attempt"]) for each in fleet.results(3)] == [
        ("succeeded", 1)
    ] * 3
    assert sorted(fleet.starts()) == ["order-0", "order-1", "order-2"]
    fleet.workers[0].stop()
    fleet.cli("audit", "reconcile", f"--key={fleet.key}.pub", config)


def test_a_program_that_cannot_be_written_holds_it_but_an_input_that_does_not_fit_fails(fleet):
    fleet.unit(
        "store", "echo {}", input_mode="input_file_json", extras={"mounts": [], "disk_mb": 1}
    )
    fleet.unit(
        "charge",
        ["python3", "-I", "main.py"],
        onboarding_mode="inline",
        artifact_source={"ref": "main.py", "source": "print({})\n" + "#" * 20_000},
        extras={"mounts": [], "read_only_paths": ["."]},
    )
    locked = {"mounts": [], "read_only_paths": ["."]}
    fleet.unit("locked", "echo {}", input_mode="input_file_json", extras=locked)
    units = {"orders": "charge", "photos": "store", "letters": "locked"}
    topics = {
        fleet.topic(name): {"unit": unit, "start": "earliest"} for name, unit in units.items()
    }
    config = write_config(fleet.folder, topics)
    fleet.cli("topics", "create", "--partitions=1", config)
    fleet.start(config)
    order(fleet, 0)
    fleet.send({"grows when indented": [0] * 300_000}, {}, topic="photos")
    fleet.send({"text": "x" * 20_000}, topic="letters")
    held = {fleet.topic("orders"), fleet.topic("letters")}
    until(lambda: {each["topic"] for each in listed(fleet, "top")[0]["holds"]} == held, "the holds")
    await_hold(fleet, "staging_failed")
    reasons = {each["source"]["offset"]: each["reason"] for each in fleet.results(2)}
    assert reasons == {0: "staging_failed", 1: None}


def test_on_a_request_topic_an_unknown_unit_is_rejected_and_can_be_redriven(fleet):
    team = Team(fleet)
    fleet.start(team.trust)
    assert fleet.ask({"unit": "greet", "run_id": "early"})["reason"] == "unit_not_found"
    fleet.cli("submit", "greet", "--dry-run", check=False)
    [letter] = rows(fleet.cli("dead", "list").stdout)
    assert (letter["run_id"], letter["reason"]) == ("early", "unit_not_found")

    team.release("greet", "hello")
    fleet.cli("dead", "redrive", "early")
    until(lambda: fleet.result("early")["output"] == {"says": "hello"}, "the redriven run")


def test_once_has_no_operator_to_wait_for():
    topics = json.dumps({"t": {"unit": "absent", "start": "earliest"}})
    assert once({}, flags=(f"--topics={topics}", "--topic=t"))["reason"] == "unit_not_found"


def test_a_held_topic_with_a_large_backlog_leaves_room_for_the_others(fleet):
    topics = {fleet.topic("orders"): {"unit": "charge", "start": "earliest"}}
    config = write_config(fleet.folder, topics)
    fleet.cli("topics", "create", "--partitions=12", config)
    for partition in range(12):
        backlog = [{"text": "x" * 400_000}] * 20
        fleet.send(*backlog, topic="orders", partition=partition, options=["-zlz4"])
    watched = Watched(fleet, config)
    until(lambda: watched.metrics()["waiting_requests"] >= 24, "the backlog to be read")
    for _ in range(5):
        assert fleet.ask({"exec": {"argv": ["true"]}}, "--wait-seconds=30")["reason"] is None
