"""Bound topics whose records carry meaning in keys and headers, or are not JSON."""

import json

from harness import rows, verdict
from test_policy import write_config

NOTE_AND_ECHO = 'echo "$RUNFLEET_RUN_ID" >>/shared/starts; cat'


def bind(fleet, **policies):
    shared = {"start": "earliest", "mounts": [f"{fleet.shared}:rw"]}
    topics = {fleet.topic(name): {**shared, **policy} for name, policy in policies.items()}
    config = write_config(fleet.folder, topics)
    fleet.cli("topics", "create", "--partitions=1", config)
    return config


def send(fleet, key, value, *headers):
    """A value of "" is a tombstone."""
    fleet.send((key, value), topic="orders", options=[f"-H{header}" for header in headers])


def by_offset(results):
    return {result["source"]["offset"]: result for result in results}


def test_routes_see_keys_headers_and_tombstones_and_a_repeat_has_no_effect(fleet):
    for name in ("charge", "forget", "remind"):
        fleet.unit(name, NOTE_AND_ECHO, side_effect=True)
    routes = [
        {"when": {"/value": None}, "unit": "forget", "idempotency_key_from": "/key"},
        {"when": {"/headers/type": ["new", "copy"]}, "unit": "charge"},
        {"when": {"/value/remind": True}, "unit": "remind", "delay_seconds": 3600},
    ]
    routes[1]["labels_from"] = {"type": "/headers/type"}
    policy = {"envelope": True, "idempotency_key_from": ["/key", "/value/n"], "routes": routes}
    config = bind(fleet, orders={**policy, "labels_from": {"customer": "/key"}})
    orders = f"--topic={fleet.topic('orders')}"
    headers = ("type=old", "type=new", "raw=\udcff", "none")
    send(fleet, "ada", {"n": 0, "remind": True})
    send(fleet, "ada", {"n": 1}, *headers, "b3=1")
    send(fleet, "ada", {"n": 1}, *headers, "b3=2")
    send(fleet, "ada", {"n": 1, "more": 1}, *headers)
    send(fleet, "bob", {"n": 2}, "type=other")
    send(fleet, "eve", {}, "type=new")
    send(fleet, "ada", "")
    fleet.start(config)

    results = by_offset(fleet.results(5))
    assert sorted(results) == [1, 2, 3, 5, 6] and len(fleet.starts()) == 2
    assert results[1]["output"] == {
        "key": "ada",
        "value": {"n": 1},
        "headers": {"type": "new", "raw": {"base64": "/w=="}, "none": None, "b3": "1"},
        "topic": fleet.topic("orders"),
        "partition": 0,
        "offset": 1,
        "timestamp": int(fleet.read("orders", "%T\x1e")[1]),
    }
    assert results[1]["labels"] == {"customer": "ada", "type": "new"}
    assert results[2]["receipt"]["replayed"] and results[2]["output"] == results[1]["output"]
    assert verdict(results[3]) == ("rejected", "idempotency_conflict")
    assert verdict(results[5]) == ("rejected", "invalid_request")
    assert (results[6]["unit"]["id"], results[6]["output"]["value"]) == ("forget", None)

    assert [each["labels"] for each in fleet.audit("finished")].count({"customer": "ada"}) == 1
    [found] = rows(fleet.cli("rerun", "--label=customer=eve", "--dry-run").stdout)
    assert (found["run_id"], found["action"]) == (results[5]["run_id"], "would_send")
    words = ("cancel", config, orders, "--label=customer=ada", "--status=delayed", "--dry-run")
    [found] = rows(fleet.cli(*words).stdout)
    assert found["run_id"] == fleet.audit("delayed")[0]["run_id"]

    words = ("receipt", "show", config, orders, "--idempotency-key=ada")
    assert "name one with --unit" in fleet.cli(*words, check=False).stderr
    assert rows(fleet.cli(*words, "--unit=forget").stdout)[0]["run_id"] == results[6]["run_id"]


def test_a_delayed_or_redriven_record_has_the_envelope_that_it_came_with(fleet):
    fleet.unit("echo", NOTE_AND_ECHO)
    routes = [{"when": {"/value": None}, "delay_seconds": 1.5}, {}]
    policy = {"unit": "echo", "envelope": True, "routes": routes}
    config = bind(fleet, orders=policy)
    worker = fleet.start(config)
    send(fleet, "ada", "", "type=gone")
    send(fleet, "ada", "no JSON", "type=line")
    first = by_offset(fleet.results(2))
    assert verdict(first[1]) == ("rejected", "invalid_request") and fleet.audit("delayed")
    assert fleet.read("dead") == ["no JSON"]

    worker.stop()
    fleet.start(bind(fleet, orders={**policy, "format": "text"}))
    fleet.cli("dead", "redrive", "--all")
    ran = by_offset(each for each in fleet.results(3) if each["status"] == "succeeded")
    sent = [int(each) for each in fleet.read("orders", "%T\x1e")]
    common = {"key": "ada", "topic": fleet.topic("orders"), "partition": 0}
    assert [ran[0]["output"], ran[1]["output"]] == [
        {**common, "offset": offset, "timestamp": sent[offset], "value": value, "headers": headers}
        for offset, value, headers in [
            (0, None, {"type": "gone"}),
            (1, {"text": "no JSON"}, {"type": "line"}),
        ]
    ]


def test_submit_writes_each_format_and_a_schedule_names_its_unit(fleet):
    for name in ("echo", "other"):
        fleet.unit(name, NOTE_AND_ECHO, side_effect=True)
    routes = [{"when": {"/key": "b"}, "unit": "other"}, {"unit": "echo"}]
    keyed = {"envelope": True, "routes": routes, "idempotency_key_from": "/value/base64"}
    config = bind(fleet, lines={"unit": "echo", "format": "text"}, raw={"format": "bytes", **keyed})
    fleet.start(config)

    def submit(topic, given, *flags):
        where = f"--topic={fleet.topic(topic)}"
        done = fleet.cli("submit", config, where, f"--input={json.dumps(given)}", "--wait", *flags)
        return rows(done.stdout)[0]

    assert submit("lines", {"text": ""})["output"] == {"text": ""}
    first, again, other = (submit("raw", {"base64": "/wA="}, *key) for key in ([], [], ["--key=b"]))
    assert (first["output"]["key"], first["output"]["value"]) == (None, {"base64": "/wA="})
    assert again["receipt"]["replayed"] and other["unit"]["id"] == "other"
    assert fleet.read("raw", "%S\x1e") == ["2"] * 3

    def schedule(**request):
        nightly = {"cron": "@daily", "topic": fleet.topic("raw"), "request": request}
        flag = f"--schedules={json.dumps({'nightly': nightly})}"
        return fleet.cli("schedule", "list", config, flag, check=False)

    assert "is bound to the units other and echo; name one" in schedule().stderr
    assert schedule(unit="echo").returncode == 0
