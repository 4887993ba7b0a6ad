"""`topics preview`, and `once` on the records that it prints."""

import base64
import json

import pytest
from confluent import mock_registry, serve_registry
from harness import (
    BIN,
    PATIENCE,
    checked,
    host_flags,
    lines,
    once_text,
    rows,
    run,
    runfleet,
    write_unit,
)
from screens import Screen

ECHO = 'printf \'{"input": %s, "key": "%s"}\' "$(cat)" "$RUNFLEET_OPERATION_KEY"'


def bind(fleet, **policy):
    """Binds the fleet's topic `orders`, and gives the flag for that config."""
    config = fleet.folder / "fleet.yaml"
    topics = {fleet.topic("orders"): {"start": "earliest", **policy}}
    config.write_text(json.dumps({"units": str(fleet.units), "topics": topics}))
    return f"--config={config}"


@pytest.fixture
def orders(fleet):
    """A topic of three partitions."""
    fleet.create_topics()
    write_unit(fleet.units, "echo", ECHO, side_effect=True)
    fleet.cli("topics", "create", "--partitions=3", bind(fleet, unit="echo"))
    yield fleet.topic("orders")
    fleet.stop_workers()
    fleet.stack.delete_topic(fleet.topic("orders"))


def outcomes(results):
    fields = ("status", "reason", "output", "labels", "source")
    return {result["run_id"]: [result[name] for name in fields] for result in results}


def test_preview_once_and_a_worker_agree_and_the_preview_leaves_no_trace(fleet, orders):
    routes = [
        {"when": {"/headers/type": "paid"}, "for_each": "/value/items"},
        {"when": {"/value": None}, "idempotency_key_from": "/key"},
    ]
    labels = {"order": "/key"}
    config = bind(fleet, unit="echo", envelope=True, routes=routes, labels_from=labels)
    paid = ("-Htype=paid",)
    fleet.send(("a", {"items": [{"n": "\ud83d"}, 7, {"n": 2}]}), topic="orders", options=paid)
    fleet.send(("b", {"items": []}), ("c", "\udcff"), topic="orders", partition=2, options=paid)
    fleet.send(("d", ""), ("\x1b[2J", {}), topic="orders", partition=1, options=("-Htyp=paid",))

    done = fleet.cli("topics", "preview", orders, config)
    seen = [checked("record", line) for line in lines(done.stdout)]
    assert [(row["key"], row["outcome"], row["route"]) for row in seen] == [
        ("a", "run", 0),
        ("b", "skipped", 0),
        ("c", "rejected", None),
        ("d", "run", 1),
        ({"base64": "G1sySg=="}, "skipped", None),
    ]
    assert "did you mean /headers/typ?" in seen[4]["skipped_because"][1]
    assert "5 records: 2 would run, 2 skipped, 1 rejected; with their elements, 3" in done.stderr
    command = [BIN / "runfleet", "topics", "preview", orders, config]
    with Screen(fleet.folder, command, fleet.env, columns=200, height=60) as screen:
        text = screen.await_text("exit 0")
    assert "element 2: runs echo" in text and "element 1: rejected (invalid_request)" in text
    assert fleet.stack.admin("groups", fleet.name) == "0"
    assert fleet.read("audit") == fleet.read("results") == fleet.read("dead") == []
    again = runfleet("topics", "preview", orders, config, "--file=-", stdin=done.stdout)
    assert again.stdout == done.stdout

    flags = [config, f"--topic={orders}"]
    local = rows(once_text(*lines(done.stdout), flags=flags))
    foreseen = [each for row in seen for each in row["runs"]]
    assert [(each["run_id"], each["reason"]) for each in foreseen] == [
        (result["run_id"], result["reason"]) for result in local
    ]
    assert [each["input"] for each in foreseen if not each["reason"]] == [
        result["output"]["input"] for result in local if not result["reason"]
    ]
    fleet.start(config)
    assert outcomes(fleet.results(5)) == outcomes(local)
    assert fleet.stack.admin("groups", fleet.name) == "1"


def test_the_newest_committed_records_are_found_behind_holes(fleet, orders):
    config = bind(fleet, unit="echo", when={"/staus": "paid"})

    def preview(*flags, topic=orders):
        return fleet.cli("topics", "preview", topic, config, *flags, check=False)

    assert "holds no record" in preview().stderr
    assert f"did you mean {orders}?" in preview(topic=orders + "s").stderr

    def send(numbers, partition):
        records = [{"status": "paid", "n": n} for n in numbers]
        fleet.send(*records, topic="orders", partition=partition)

    send(range(100), 1)
    with fleet.stack.java("Admin.java", orders) as producer:
        steps = ['{"n": 100}', '{"n": 101}', "commit", *["{}"] * 40, "abort"]
        producer.communicate("\n".join(steps) + "\n", timeout=PATIENCE)
    send([102], 2)
    send([103], 1)
    for count in (1, 3, 20, 1000):
        done = preview(f"--last={count}")
        assert [json.loads(row["value"])["n"] for row in rows(done.stdout)] == [*range(104)][
            -count:
        ]
        assert done.returncode == 0 and "warning: EVERY record would be skipped" in done.stderr

    worker = fleet.start(config)
    worker.await_log(f"has skipped 100 records of {orders} and run none")
    worker.stop()
    assert worker.log().count("and run none") == 1


def test_a_topic_that_kafka_lacks_is_not_created(fleet):
    config = bind(fleet, unit="echo")
    done = fleet.cli("topics", "preview", fleet.topic("orders"), config, check=False)
    assert done.returncode == 1 and f"has no topic {fleet.topic('orders')}" in done.stderr
    assert fleet.topic("orders") not in fleet.stack.kcat("-L")


def test_once_says_why_it_skips_a_line_and_rejects_one_that_is_no_record(folder):
    write_unit(folder, "echo", "cat")
    policy = {"unit": "echo", "start": "earliest", "envelope": True, "format": "text"}
    policy |= {"when": {"/key": "yes"}, "input_from": "/value"}
    flags = [f"--units={folder}", f"--topics={json.dumps({'logs': policy})}", "--topic=logs"]
    text = 'bare text\n{"key": "yes", "value": "hello"}\n{"key": "yes", "valu": "", "value": ""}\n'
    done = run(BIN / "runfleet-worker", "once", *host_flags(), *flags, stdin=text)
    assert (
        'line 1 is skipped: `when` wants /key to be "yes", but the record has null' in done.stderr
    )
    ran, refused = rows(done.stdout)
    assert (ran["output"], ran["source"]["offset"]) == ({"text": "hello"}, 2)
    assert refused["reason"] == "invalid_request" and "has no `valu`" in refused["message"]


def test_a_saved_record_needs_the_schema_registry_and_a_decoded_line_does_not(folder):
    write_unit(folder, "echo", "cat")
    policy = {"unit": "echo", "start": "earliest", "format": "registry", "for_each": "/items"}
    flags = [f"--units={folder}", f"--topics={json.dumps({'orders': policy})}"]
    item = {"type": "record", "name": "Item", "fields": [{"name": "n", "type": "long"}]}
    items = {"name": "items", "type": {"type": "array", "items": item}}
    schema = json.dumps({"type": "record", "name": "Order", "fields": [items]})
    framed = base64.b64encode(bytes([0, 0, 0, 0, 1, 4, 2, 4, 0])).decode()
    saved = json.dumps({"schema": "runfleet.record/1", "value": {"base64": framed}})
    decoded = json.dumps({"items": [{"n": 1}, {"n": 2}]})

    def preview(line, *more, **options):
        arguments = ("topics", "preview", "orders", "--file=-", *flags, *more)
        return runfleet(*arguments, stdin=line, **options)

    def check(line, *more):
        shown = preview(line, *more).stdout
        foreseen = [(each["run_id"], each["input"]) for each in checked("record", shown)["runs"]]
        assert [element for _, element in foreseen] == [{"n": 1}, {"n": 2}]
        for text in (line, shown):
            results = rows(once_text(text, flags=[*flags, "--topic=orders", *more]))
            assert [(result["run_id"], result["output"]) for result in results] == foreseen

    check(decoded)
    with serve_registry() as registry:
        registry.catalog.register("orders-value", mock_registry.Schema.of({"schema": schema}))
        check(saved, f"--schema-registry={registry.url}")
    once = (BIN / "runfleet-worker", "once", *host_flags(), *flags, "--topic=orders")
    for away in (preview(saved, check=False), run(*once, stdin=saved, check=False)):
        assert (away.returncode, away.stdout) == (3, "") and "--schema-registry" in away.stderr
