"""From a record on the request topic to its result and its audit record."""

import hashlib
import json

import pytest
from harness import until, verdict

EXACT = '{"big":9007199254740993,"float":1.0,"long":0.12345678901234567890123,"nul":"a\\u0000b"}'


def test_values_come_back_unchanged_and_audited(fleet):
    fleet.unit("echo", ["cat"])
    fleet.start()
    fleet.send(("k", f'{{"unit":"echo","run_id":"r","labels":{{"a":"b"}},"input":{EXACT}}}'))

    [record] = fleet.await_records("results", 1, "%k %s\x1e")
    key, text = record.split(" ", 1)
    assert key == "r"
    assert f'"output":{EXACT}' in text
    result = fleet.result("r")
    assert result["source"] == {
        "topic": fleet.topic("requests"),
        "partition": 0,
        "offset": 0,
        "key": "k",
    }
    assert result["labels"] == {"a": "b"}
    assert result["receipt"] is None

    [finished] = fleet.audit("finished")
    canonical = json.dumps(json.loads(EXACT), sort_keys=True, separators=(",", ":"))
    assert finished["input_digest"] == hashlib.sha256(canonical.encode()).hexdigest()
    assert finished["output_digest"] == finished["input_digest"]
    assert finished["result_digest"] == hashlib.sha256(text.encode()).hexdigest()
    assert finished["unit"] == result["unit"]
    assert fleet.verify()["verified"]


def test_one_partition_runs_side_by_side_but_each_key_in_order(fleet):
    fleet.gated_unit("gate")
    fleet.start("--slots=8")
    ids = ["a1", "a2", "b1", "a3", "x", "y"]
    fleet.send(*[(id[:-1], {"unit": "gate", "run_id": id}) for id in ids])

    assert sorted(fleet.await_starts(4)) == ["a1", "b1", "x", "y"]
    fleet.open_gate("y")
    fleet.result("y")
    assert len(fleet.starts()) == 4
    fleet.open_gate()
    fleet.results(6)
    assert fleet.starts()[4:] == ["a2", "a3"]


def test_a_backlog_past_the_window_runs_exactly_once(fleet):
    fleet.unit("echo", ["cat"])
    fleet.send(*[(f"k{n % 7}", {"unit": "echo", "input": {"n": n}}) for n in range(400)])
    fleet.start("--slots=4", "--window=32")
    fleet.await_records("results", 400)
    fleet.workers[0].stop()

    assert sorted(result["output"]["n"] for result in fleet.results()) == list(range(400))
    order = [record["source"]["offset"] for record in fleet.audit("finished")]
    for key in range(7):
        assert [n for n in order if n % 7 == key] == list(range(key, 400, 7))
    assert fleet.stack.admin("committed", fleet.topic("requests"), fleet.name) == "400"


def test_bad_records_are_rejected_audited_and_buried_and_the_partition_moves_on(fleet):
    fleet.unit("echo", ["cat"])
    fleet.start()
    undecodable = {
        "": "empty",
        "not json \udcff": "not valid JSON",
        '{"unit":"echo","input":' + "[" * 100 + "]" * 100 + "}": "64",
        '{"unit":"echo","input":{"a":"' + "x" * 1_000_000 + '"}}': "the limit is 1000000",
        '{"unit":"echo","inptu":{}}': 'did you mean "input"',
        '{"unit":"echo","unit":"other"}': "unit",
    }
    records = [("key", value) for value in undecodable]
    options = ("-Htrace=abc", "-Xmessage.max.bytes=2000000")
    fleet.send(*records, {"unit": "nope"}, {"unit": "echo"}, options=options)

    results = sorted(fleet.results(8), key=lambda result: result["source"]["offset"])
    for result, cause in zip(results, undecodable.values(), strict=False):
        assert verdict(result) == ("rejected", "invalid_request")
        assert cause in result["message"]
    assert verdict(results[6]) == ("rejected", "unit_not_found")
    assert "nope" in results[6]["message"]
    assert results[7]["status"] == "succeeded"
    assert {record["run_id"] for record in fleet.audit("finished")} == {
        result["run_id"] for result in results
    }

    letters = fleet.read("dead")
    letters.remove('{"unit": "nope"}')
    assert letters == list(undecodable)
    keyed = [text for text in fleet.read("dead", "%k %h\x1e") if text.startswith("key")]
    for text, result in zip(keyed, results[:6], strict=True):
        assert text.startswith("key trace=abc,")
        assert f"runfleet-run-id={result['run_id']}" in text


def test_output_past_a_record_fails_clearly(fleet):
    fleet.unit("big", """printf '{"a":"'; head -c 1020000 /dev/zero | tr '\\0' x; printf '"}'""")
    fleet.unit("escaped", "head -c 500000 /dev/zero", output_mode="text_stdout")
    fleet.unit("noisy", "head -c 3000000 /dev/zero >&2; echo {}")
    fleet.start()
    fleet.send(*[{"unit": name, "run_id": name} for name in ("big", "escaped", "noisy")])

    results = fleet.results_by_id(3)
    assert verdict(results["big"]) == verdict(results["escaped"]) == ("failed", "output_too_large")
    assert results["noisy"]["status"] == "succeeded"
    assert results["noisy"]["stderr_truncated"]


def test_a_results_topic_with_a_low_limit_does_not_stop_the_partition(fleet):
    fleet.unit("echo", ["cat"])
    fleet.create_topics()
    fleet.stack.admin("set", fleet.topic("results"), "max.message.bytes", "30000")
    fleet.start()
    fleet.send({"unit": "echo", "run_id": "big", "input": {"a": "x" * 100_000}}, {"unit": "echo"})

    texts = fleet.await_records("results", 2)
    assert verdict(fleet.result("big")) == ("failed", "output_too_large")
    audited = {record["result_digest"] for record in fleet.audit("finished")}
    assert {hashlib.sha256(text.encode()).hexdigest() for text in texts} <= audited


@pytest.mark.parametrize("result_key", ["run_id", "source"])
def test_a_results_topic_with_a_low_limit_takes_a_backlog_whole(fleet, result_key):
    config = fleet.folder / "config.yaml"
    config.write_text(json.dumps({"topics": {fleet.topic("orders"): {"result_key": result_key}}}))
    fleet.cli("topics", "create", "--partitions=1", f"--config={config}")
    fleet.stack.admin("set", fleet.topic("results"), "max.message.bytes", "17000")
    labels = {str(number): "x" * 256 for number in range(10)}
    ids = [f"r{number:03}" for number in range(500)]
    requests = [("k", {"unit": "unknown", "run_id": each, "labels": labels}) for each in ids]
    fleet.send(*requests, topic="orders")
    # However slow the worker is, results then gather into a request that is too large.
    worker = fleet.start(f"--config={config}", "-Xlinger.ms=200")

    results = fleet.results(500)
    assert worker.log().count("results now go in small ones") == (result_key == "run_id")
    assert all(result["labels"] == labels for result in results)
    published = [result["run_id"] for result in results]
    assert (published if result_key == "source" else sorted(published)) == ids
    assert [record["run_id"] for record in fleet.audit("finished")] == ids
    assert fleet.audit("chain_restarted") == []


def test_an_audit_topic_with_a_low_limit_takes_a_backlog_in_small_batches(fleet):
    fleet.create_topics()
    fleet.stack.admin("set", fleet.topic("audit"), "max.message.bytes", "17000")
    fleet.send(*({"unit": "unknown", "run_id": f"r{number}"} for number in range(500)))
    fleet.start()

    fleet.await_records("results", 500)
    assert len(fleet.audit("chain_restarted")) == 1
    assert len({record["run_id"] for record in fleet.audit("finished")}) == 500
    assert fleet.verify()["verified"]


def test_no_result_comes_before_its_audit_record_is_sealed(fleet):
    fleet.unit("echo", ["cat"])
    worker = fleet.start()
    until(lambda: fleet.audit("seal"), "the first seal")
    fleet.stack.admin("set", fleet.topic("audit"), "max.message.bytes", "100")
    fleet.send({"unit": "echo", "run_id": "r"})
    until(lambda: worker.log().count("did not acknowledge audit") >= 2, "two failed deliveries")
    assert fleet.results() == []

    fleet.stack.admin("set", fleet.topic("audit"), "max.message.bytes", "1000000")
    fleet.result("r")
    [started], [restart] = fleet.audit("worker_started"), fleet.audit("chain_restarted")
    assert restart["abandons"][0]["chain"] == started["chain"]
    assert restart["abandons"][0]["length"] == 2
    assert fleet.verify()["verified"]


def test_a_killed_worker_loses_no_request_and_keeps_its_run_id(fleet):
    fleet.gated_unit("gate")
    fleet.unit("echo", ["cat"])
    first = fleet.start()
    fleet.send({"unit": "echo"}, {"unit": "gate"}, {"unit": "echo"})
    fleet.results(2)
    [run_id] = fleet.await_starts(1)
    until(
        lambda: fleet.stack.admin("committed", fleet.topic("requests"), fleet.name) == "1",
        "the finished prefix to be committed",
    )
    first.kill()

    fleet.open_gate()
    fleet.start()
    assert fleet.result(run_id)["worker"] == "worker-1"
    assert [result["source"]["offset"] for result in fleet.results()].count(0) == 1


def test_sigterm_lets_a_run_finish_and_starts_no_other(fleet):
    fleet.gated_unit("gate")
    worker = fleet.start("--slots=1")
    fleet.send({"unit": "gate", "run_id": "first"}, {"unit": "gate", "run_id": "second"})
    fleet.await_starts(1)
    worker.process.terminate()
    worker.await_log("draining")
    fleet.open_gate()

    assert worker.process.wait(30) == 0
    assert [result["run_id"] for result in fleet.results()] == fleet.starts() == ["first"]
    assert len(fleet.audit("worker_stopped")) == 1
    assert list((fleet.folder / "state").iterdir()) == []


def test_offsets_that_retention_took_are_audited(fleet):
    fleet.unit("echo", ["cat"])
    worker = fleet.start()
    fleet.send({"unit": "echo"})
    fleet.results(1)
    worker.stop()
    fleet.send(*[{"unit": "echo"}] * 4)
    fleet.stack.admin("delete-before", fleet.topic("requests"), "4")
    fleet.start()

    fleet.results(2)
    [gap] = fleet.audit("offsets_expired")
    assert (gap["first_offset"], gap["last_offset"]) == (1, 3)


@pytest.mark.parametrize("topic", ["audit", "units"])
def test_the_evidence_topics_keep_everything(fleet, topic):
    fleet.create_topics()
    assert fleet.stack.admin("get", fleet.topic(topic), "retention.ms") == "-1"


def test_labels_give_way_to_a_results_topic_with_a_tiny_limit(fleet):
    fleet.unit("echo", ["cat"])
    fleet.create_topics()
    fleet.stack.admin("set", fleet.topic("results"), "max.message.bytes", "4000")
    fleet.start()
    fleet.send({"unit": "echo", "run_id": "r", "labels": {str(n): "x" * 256 for n in range(32)}})
    assert (fleet.result("r")["status"], fleet.result("r")["labels"]) == ("succeeded", {})


@pytest.mark.parametrize(
    "setting",
    [
        "group.id=other",
        "partitioner=random",
        "delivery.report.only.error=true",
        "enable.gapless.guarantee=true",
    ],
)
def test_a_kafka_property_that_would_break_a_guarantee_is_refused(fleet, setting):
    worker = fleet.start(f"-X{setting}", wait=False)
    assert worker.process.wait(30) == 2
    assert setting.partition("=")[0] in worker.log()
