"""Records that go round again through the deferred topic, and what a bound topic must not take."""

import json

import pytest
from harness import Fleet, checked, until, verdict
from publishing import listed
from test_monitoring import Watched
from test_policy import write_config


def bind(fleet, **policy):
    """The topic `orders` drives the unit `charge`, whose results go to `charges`."""
    orders = {
        "tenant": "shop",
        "unit": "charge",
        "start": "earliest",
        "mounts": [f"{fleet.shared}:rw"],
        "results_topic": fleet.topic("charges"),
        **policy,
    }
    config = write_config(fleet.folder, {fleet.topic("orders"): orders})
    fleet.cli("topics", "create", "--partitions=1", config)
    return config


def headers(**values):
    return [f"-Hrunfleet-{name.replace('_', '-')}={value}" for name, value in values.items()]


def reconcile(fleet, *flags):
    return listed(fleet, "audit", "reconcile", f"--key={fleet.key}.pub", *flags)[-1]


def test_a_redrive_leaves_a_bound_topic_alone_and_is_followed_to_its_result(fleet):
    fleet.unit("charge", ["cat"])
    config = bind(fleet, input_from="/typo", result_key="source")
    orders, deferred = fleet.topic("orders"), fleet.topic("deferred")
    worker = fleet.start(config)
    fleet.send(("ada", {"after": {"n": 1}}), topic="orders", options=["-Htrace=abc"])
    fleet.send("junk")
    [rejected] = fleet.results(1, topic="charges")
    run_id = rejected["run_id"]
    fleet.results(1)

    assert [row["run_id"] for row in listed(fleet, "dead", "list", f"--topic={orders}")] == [run_id]
    assert len(listed(fleet, "dead", "redrive", "--all", f"--topic={orders}")) == 1
    fleet.results(2, topic="charges")
    letters = listed(fleet, "dead", "list", f"--topic={orders}")
    assert [row["source"] for row in letters] == [
        {"topic": orders, "partition": 0, "offset": 0}
    ] * 2
    worker.stop()

    fleet.cli("dead", "redrive", run_id)
    [status] = listed(fleet, "status", run_id)
    assert (status["state"], status["source"]["topic"]) == ("queued", deferred)
    assert {"topic": deferred, "partitions": 12, "lag": 1} in listed(fleet, "top")[0]["topics"]
    copy = fleet.read("deferred", "%k|%h\x1e")[1]
    assert copy.startswith(f"ada|trace=abc,runfleet-run-id={run_id},runfleet-redrive=dead:0:2:")
    assert copy.count("runfleet-schema=runfleet.deferred/1") == 1

    config = bind(fleet, input_from="/after", result_key="source")
    worker = fleet.start(config)
    result = fleet.results(3, topic="charges")[2]
    assert (result["run_id"], result["tenant"], result["output"]) == (run_id, "shop", {"n": 1})
    assert result["source"] == rejected["source"]
    assert fleet.read("charges", "%k\x1e") == ["ada"] * 3 and len(fleet.read("orders")) == 1
    assert listed(fleet, "status", run_id)[0]["status"] == "succeeded"
    worker.stop()
    assert reconcile(fleet, config)["requests"] == 4
    assert reconcile(fleet)["unchecked_topics"] == [orders]


def test_reconcile_reports_a_copy_that_was_passed_without_a_verdict(fleet):
    worker = fleet.start()
    fleet.send("junk")
    fleet.results(1)
    worker.stop()
    fleet.cli("dead", "redrive", "--all")
    fleet.stack.kcat(
        "-G", fleet.name, "-c1", "-Xauto.offset.reset=earliest", fleet.topic("deferred")
    )
    done = fleet.cli("audit", "reconcile", f"--key={fleet.key}.pub", check=False)
    finding = json.loads(done.stdout.partition("\n")[0])
    assert (finding["finding"], finding["topic"]) == ("no_verdict", fleet.topic("deferred"))


def test_a_resend_keeps_the_operation_and_can_be_resent_again(fleet):
    fleet.unit("charge", "echo $RUNFLEET_OPERATION_KEY >>/shared/starts; exit 1", side_effect=True)
    config = bind(fleet, idempotency_key_from="/id")
    fleet.start(config)
    fleet.send({"id": 17}, topic="orders")
    [first] = fleet.results(1, topic="charges")
    key = first["receipt"]["operation_key"]
    for attempt in (2, 3):
        flags = ("--permit", "--resend", "--reason=x", f"--audit-key={fleet.key}")
        fleet.cli("receipt", "resolve", key, *flags)
        again = fleet.results(attempt, topic="charges")[-1]
        assert (again["run_id"], again["attempt"]) == (first["run_id"], attempt)
        assert again["source"] == first["source"]
    assert fleet.starts() == [key] * 3 and len(fleet.read("orders")) == 1


def test_a_letter_of_the_first_release_is_redriven_and_a_tombstone_is_skipped(fleet):
    fleet.unit("charge", ["cat"])
    config = bind(fleet)
    for run_id, value in (("gone", ""), ("kept", {"n": 1})):
        trailer = headers(
            schema="runfleet.dead/1",
            run_id=run_id,
            reason="invalid_request",
            message="why",
            topic=fleet.topic("orders"),
            partition=0,
            offset=7,
            content="whole",
        )
        fleet.send(("ada", value), topic="dead", options=trailer)
    fleet.cli("dead", "redrive", "--all")
    fleet.send(("bob", ""), ("bob", {"n": 2}), topic="orders")
    worker = fleet.start(config)
    assert sorted(each["output"]["n"] for each in fleet.results(2, topic="charges")) == [1, 2]
    worker.stop()
    assert len(fleet.read("dead")) == len(fleet.read("orders")) == len(fleet.read("charges")) == 2
    assert reconcile(fleet, config)["requests"] == 4


def test_a_copy_that_this_worker_cannot_run_becomes_a_dead_letter(fleet):
    fleet.unit("charge", ["cat"])
    config = bind(fleet)
    origin = {"topic": fleet.topic("orders"), "partition": 0, "offset": 5}
    for run_id, version in (("unserved", 1), ("later", 2)):
        trailer = headers(run_id=run_id, schema=f"runfleet.deferred/{version}", **origin)
        fleet.send(("ada", {"n": 1}), topic="deferred", options=trailer)
    worker = fleet.start()
    assert "has no policy" in fleet.result("unserved")["message"]
    assert "not a copy of runfleet.deferred/1" in fleet.result("later")["message"]
    assert fleet.result("unserved")["source"]["key"] is None
    worker.stop()

    letters = listed(fleet, "dead", "redrive", "--all")
    assert [row["source"]["topic"] for row in letters] == [origin["topic"], fleet.topic("deferred")]
    copies = fleet.read("deferred", "%k|%s|%h\x1e")
    assert copies[3] == copies[1]
    fleet.start(config)
    assert fleet.results(1, topic="charges")[0]["output"] == {"n": 1}


def test_a_header_makes_no_copy_of_a_record_on_another_topic(fleet):
    fleet.unit("charge", ["cat"])
    fleet.start(bind(fleet))
    forged = headers(
        schema="runfleet.deferred/1", topic=fleet.topic("orders"), partition=0, offset=0
    )
    fleet.send({"n": 1}, options=forged)
    [result] = fleet.results(1)
    assert (result["tenant"], result["reason"]) == ("default", "invalid_request")


def test_the_deferred_topic_takes_no_workers_share_of_the_requests(stack, folder):
    fleet = Fleet(stack, folder, partitions=2)
    try:
        pair = [Watched(fleet), Watched(fleet)]
        for watched in pair:
            watched.await_metric("partitions", 1)
        for count, watched in enumerate(pair, 1):
            fleet.send({"unit": "absent", "run_id": f"run-{count}"})
            fleet.result(f"run-{count}")
            fleet.cli("dead", "redrive", f"run-{count}")
            until(lambda n=count: len(fleet.results()) == 2 * n, "the second result")
            watched.worker.stop()
    finally:
        fleet.close()


@pytest.mark.parametrize("names_results_topic", [False, True])
def test_a_request_that_is_submitted_to_a_bound_topic_is_rejected(fleet, names_results_topic):
    config = bind(fleet, when={"/type": "paid"})
    fleet.start(config)
    where = [f"--topic={fleet.topic('orders')}", "--wait-seconds=30"]
    where += [f"--results-topic={fleet.topic('charges')}"] * names_results_topic
    done = fleet.cli("submit", "charge", "--run-id=mine", "--wait", *where, check=False)
    result = checked("result", done.stdout)
    assert (result["run_id"], *verdict(result)) == ("mine", "rejected", "invalid_request")
    assert "--config" in result["message"]
    done = fleet.cli("exec", *where, "--", "true", check=False)
    assert done.returncode != 0 and "--config" in done.stderr


def test_a_request_without_the_header_is_known_by_its_key(fleet):
    fleet.unit("charge", ["cat"])
    fleet.start(bind(fleet))
    request = {"unit": "charge", "input": {}, "run_id": "mine"}
    event = {"run_id": "ci-7", "passed": True}
    fleet.send(("mine", request), ("ci-7", event), topic="orders")
    results = {each["source"]["key"]: each for each in fleet.results(2, topic="charges")}
    assert (results["mine"]["run_id"], results["mine"]["reason"]) == ("mine", "invalid_request")
    assert results["ci-7"]["output"] == event
