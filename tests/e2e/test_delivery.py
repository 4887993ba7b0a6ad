"""Records that Kafka refuses, and the order of a key's results when one of them is held up."""

import hashlib
import json
import re

from harness import rows, until, verdict
from test_monitoring import Watched


def keep_source_keys(fleet):
    """Serves the topic "orders" with `result_key: source`. Gives the flag for that."""
    config = fleet.folder / "config.yaml"
    config.write_text(json.dumps({"topics": {fleet.topic("orders"): {"result_key": "source"}}}))
    fleet.cli("topics", "create", "--partitions=1", f"--config={config}")
    fleet.unit("echo", ["cat"], extras={"mounts": []})
    return f"--config={config}"


def set_topic(fleet, topic, name, value):
    fleet.create_topics()
    fleet.stack.admin("set", fleet.topic(topic), name, value)


def echo(run_id, size=0):
    return {"unit": "echo", "run_id": run_id, "input": {"a": "x" * size}}


def offsets(results, key):
    return [each["source"]["offset"] for each in results if each["source"]["key"] == key]


def reconcile(fleet, *flags):
    done = fleet.cli("audit", "reconcile", f"--key={fleet.key}.pub", *flags, check=False)
    *findings, summary = rows(done.stdout)
    assert summary["verified"] and done.returncode == bool(findings)
    return sorted((each["finding"], each["run_id"]) for each in findings)


def test_a_keyless_record_gets_its_run_id_as_key_only_on_a_compacted_topic(fleet):
    config = keep_source_keys(fleet)
    worker = fleet.start(config)
    fleet.send(echo("first"), topic="orders")
    assert fleet.await_records("results", 1, "%K\x1e") == ["-1"]

    set_topic(fleet, "results", "cleanup.policy", "compact")
    set_topic(fleet, "dead", "cleanup.policy", "compact")
    keys = ["a", "", "b", "a"] * 50
    requests = [
        (key, {"unit": "echo", "run_id": f"r{n}", "deadline": "2020-01-01T00:00:00Z"})
        for n, key in enumerate(keys)
    ]
    fleet.send(*requests, "junk", ("c", "junk"), topic="orders")
    fleet.await_records("results", 203)
    worker.stop()

    results = fleet.results()
    assert sorted(each["source"]["offset"] for each in results) == list(range(203))
    for record in fleet.read("results", "%k %s\x1e"):
        key, result = record.partition(" ")[0], json.loads(record.partition(" ")[2])
        assert result["run_id"] == "first" or key == (result["source"]["key"] or result["run_id"])
    for key in "ab":
        assert offsets(results, key) == sorted(offsets(results, key))
    [keyless] = [each["run_id"] for each in results if each["source"]["offset"] == 201]
    assert sorted(fleet.read("dead", "%k\x1e")) == sorted([keyless, "c"])
    assert worker.log().count("now get their run id as their key") == 2
    assert reconcile(fleet, config) == []


def test_a_result_that_no_cut_makes_fit_is_kept_and_reported_and_can_be_redriven(fleet):
    fleet.unit("echo", ["cat"], extras={"mounts": []})
    fleet.unit("charge", "echo charged >>/shared/starts; cat", side_effect=True)
    set_topic(fleet, "results", "max.message.bytes", 300)
    watched = Watched(fleet)
    fleet.send(("k", {**echo("charge", 20_000), "unit": "charge"}), ("k", echo("echo")))

    watched.await_metric('refused_records_total{record="result"}', 2)
    letters = fleet.await_records("dead", 2, "%h\x1e")
    watched.worker.stop()
    assert "results has refused the result of run charge for good" in watched.worker.log()
    audited = {each["result_digest"] for each in fleet.audit("finished")}
    for headers in letters:
        assert "runfleet-reason=result_refused" in headers
        result = headers.partition("runfleet-result=")[2]
        assert hashlib.sha256(result.encode()).hexdigest() in audited
    assert {
        (each["run_id"], each["record"], each["topic"]) for each in fleet.audit("delivery_refused")
    } == {(run_id, "result", fleet.topic("results")) for run_id in ("charge", "echo")}
    assert reconcile(fleet) == [("result_refused", "charge"), ("result_refused", "echo")]
    [status] = rows(fleet.cli("status", "charge").stdout)
    assert status["state"] == "finished" and "Kafka has refused its result" in status["message"]
    assert status["last_event"]["topic"] == fleet.topic("results")

    set_topic(fleet, "results", "max.message.bytes", 1_000_000)
    worker = fleet.start()
    fleet.cli("dead", "redrive", "--all")
    results = fleet.results_by_id(2)
    assert verdict(results["charge"]) == verdict(results["echo"]) == ("succeeded", None)
    assert len(results["charge"]["output"]["a"]) == 20_000 and fleet.starts() == ["charged"]
    worker.stop()
    assert len(fleet.results()) == 2 and reconcile(fleet) == []


def test_a_result_with_a_refused_timestamp_is_buried_in_as_much_as_fits(fleet):
    fleet.unit("echo", ["cat"], extras={"mounts": []})
    # This takes only a record that arrives within its millisecond, which a large one rarely does.
    set_topic(fleet, "results", "message.timestamp.before.max.ms", 0)
    set_topic(fleet, "dead", "max.message.bytes", 1_000_000)
    worker = fleet.start()
    ids = [f"r{number}" for number in range(8)]
    fleet.send(*[echo(each, 900_000) for each in ids])

    until(lambda: len(fleet.read("dead", "\x1e") + fleet.read("results", "\x1e")) == 8, "all")
    worker.stop()
    letters = rows(fleet.cli("dead", "list").stdout)
    assert letters and sorted(each["run_id"] for each in letters + fleet.results()) == ids
    assert all(each["content"] == "whole" and "timestamp" in each["message"] for each in letters)
    assert "runfleet-result=" not in "".join(fleet.read("dead", "%h\x1e"))


def test_a_dead_letter_that_is_refused_is_reported_and_holds_nothing_up(fleet):
    fleet.unit("echo", ["cat"], extras={"mounts": []})
    set_topic(fleet, "dead", "max.message.bytes", 100)
    watched = Watched(fleet)
    fleet.send(("k", "junk"), ("k", echo("next")))

    [junk] = [each for each in fleet.results(2) if each["reason"] == "invalid_request"]
    watched.await_metric('refused_records_total{record="dead_letter"}', 1)
    watched.worker.stop()
    assert f"refused the dead letter of run {junk['run_id']} for good" in watched.worker.log()
    assert reconcile(fleet) == [("dead_letter_refused", junk["run_id"])]


def test_an_audit_record_that_is_too_large_loses_its_content_and_holds_nothing_up(fleet):
    fleet.unit("echo", ["cat"], extras={"mounts": []})
    set_topic(fleet, "audit", "max.message.bytes", 17_000)
    worker = fleet.start("--audit-content")
    fleet.send(("k", echo("large", 12_000)), ("k", echo("small", 10)))

    assert len(fleet.results_by_id(2)["large"]["output"]["a"]) == 12_000
    worker.stop()
    large, small = fleet.audit("finished")
    assert list(large["content"]) == ["incomplete"] and "output" in large["content"]["incomplete"]
    assert small["content"]["output"] == {"a": "x" * 10}
    assert "now goes without its content" in worker.log()
    assert reconcile(fleet) == []


def test_no_result_overtakes_one_that_has_a_dead_letter(fleet):
    config = keep_source_keys(fleet)
    fleet.send(
        *[
            ("k", each)
            for _ in range(150)
            for each in ("junk", {"unit": "echo", "deadline": "2020-01-01T00:00:00Z"})
        ],
        topic="orders",
    )
    fleet.start(config)
    assert offsets(fleet.results(300), "k") == list(range(300))
    assert re.findall(r"runfleet-offset=(\d+)", "".join(fleet.read("dead", "%h\x1e"))) == [
        str(n) for n in range(0, 300, 2)
    ]


def test_no_result_overtakes_one_that_has_to_be_cut(fleet):
    config = keep_source_keys(fleet)
    set_topic(fleet, "results", "max.message.bytes", 30_000)
    sizes = [100_000, 0, 0, 40_000, 0]
    fleet.send(*[("k", echo(f"r{n}", size)) for n, size in enumerate(sizes)], topic="orders")
    fleet.start(config)
    results = fleet.results(5)
    assert offsets(results, "k") == list(range(5))
    assert [each["reason"] for each in results] == [
        "output_too_large" if size else None for size in sizes
    ]


def test_results_wait_for_a_missing_topic_and_none_overtakes_one_that_is_sent_again(fleet):
    config = keep_source_keys(fleet)
    fleet.unit("nap", "sleep 0.1; cat", extras={"mounts": []})
    worker = fleet.start(
        config, "-Xmessage.timeout.ms=1000", "-Xtopic.metadata.refresh.interval.ms=300"
    )
    fleet.stack.delete_topic(fleet.topic("results"))
    fleet.send(*[("k", {"unit": "nap"})] * 20, topic="orders")
    until(lambda: len({each["run_id"] for each in fleet.audit("finished")}) == 20, "every run")
    worker.await_log("did not acknowledge a record of run")

    fleet.cli("topics", "create", "--partitions=1", config)
    assert offsets(fleet.results(20), "k") == list(range(20))
    assert fleet.read("dead") == fleet.audit("delivery_refused") == []


def test_a_producer_is_replaced_before_refusals_use_up_its_epochs(fleet):
    set_topic(fleet, "results", "max.message.bytes", 300)
    fleet.send(*[{"unit": "echo", "deadline": "2020-01-01T00:00:00Z"}] * 1500)
    fleet.unit("echo", ["cat"])
    worker = fleet.start()
    worker.await_log("a new one takes its place")
    fleet.await_records("dead", 1500, "\x1e")
    worker.stop()
    assert len(fleet.read("dead", "\x1e")) == 1500
