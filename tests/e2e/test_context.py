"""What travels around a request: traces and CloudEvents. And dry runs."""

import base64
import json

from harness import checked, once, verdict
from publishing import write_project

TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
OTHER = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-00"
SHOW = {"exec": {"shell": 'echo "$TRACEPARENT|$TRACESTATE"'}}
EVENT = {"id": "17", "source": "/shop", "type": "order.placed"}
COUNT = "echo ran >>/shared/starts; cat"


def headers(**values):
    return [f"-H{name}={value}" for name, value in values.items()]


def binary(**changes):
    attributes = {"specversion": "1.0", **EVENT, **changes}
    return headers(**{f"ce_{name}": value for name, value in attributes.items()})


def structured(data, **changes):
    return {"specversion": "1.0", **EVENT, "data": data, **changes}


def test_a_trace_reaches_the_unit_the_result_and_the_trail(fleet):
    fleet.start("--allow=exec,inline")
    source = "import json, os; print(json.dumps({'trace': os.environ.get('TRACEPARENT')}))"
    python = {"inline": {"source": source}}
    guarded = {**SHOW, "idempotency_key": "once"}
    sent = {
        "first": (guarded, headers(traceparent=TRACE, tracestate="a=b")),
        "replay": (guarded, headers(traceparent=OTHER)),
        "bare replay": (guarded, ()),
        "unsound": (SHOW, headers(traceparent=TRACE.upper(), tracestate="a=b")),
        "refused": ({"unit": "absent"}, headers(traceparent=TRACE)),
        "undecodable": ({"unti": "absent"}, headers(traceparent=TRACE)),
        "large": ({**SHOW, "input": {"pad": "x" * 300_000}}, headers(traceparent=TRACE)),
        "python": (python, headers(traceparent=TRACE)),
        "bare python": (python, ()),
    }
    for name, (request, options) in sent.items():
        fleet.send(("in order", {**request, "run_id": name}), options=options)
    records = [text.split("\x1f") for text in fleet.await_records("results", 9, "%h\x1f%s\x1e")]
    results = {json.loads(text)["run_id"]: checked("result", text) for _, text in records}
    traces = [TRACE, OTHER, None, None, TRACE, TRACE, TRACE, TRACE, None]
    assert [results[name].get("traceparent") for name in sent] == traces
    assert [record.get("traceparent") for record in fleet.audit("finished")] == traces
    assert fleet.audit("started")[0]["traceparent"] == TRACE
    assert {json.loads(text)["run_id"]: found for found, text in records} == {
        **{
            name: f"traceparent={trace}" if trace else ""
            for name, trace in zip(sent, traces, strict=True)
        },
        "first": f"traceparent={TRACE},tracestate=a=b",
    }
    assert results["first"]["stdout"] == results["replay"]["stdout"] == f"{TRACE}|a=b\n"
    assert results["replay"]["receipt"]["replayed"]
    assert (results["unsound"]["stdout"], results["large"]["stdout"]) == ("|\n", f"{TRACE}|\n")
    assert results["python"]["output"] == {"trace": TRACE}
    assert results["bare python"]["output"] == {"trace": None}


def test_an_event_may_hold_its_request_in_three_ways():
    text = json.dumps(SHOW)
    as_bytes = structured(None, data_base64=base64.b64encode(text.encode()).decode())
    events = [structured(SHOW), structured(text), as_bytes]
    for result in once(*[{**event, "traceparent": TRACE} for event in events]):
        assert (result["cloudevent"], result["stdout"]) == (EVENT, f"{TRACE}|\n")
    for result in once(structured(SHOW, id=""), structured([]), structured("{")):
        assert verdict(result) == ("rejected", "invalid_request")
        assert "CloudEvent" in result["message"]


def test_an_event_that_comes_twice_runs_once_where_the_policy_says_so(fleet):
    fleet.unit("charge", COUNT, side_effect=True)
    plain, bound = fleet.topic("plain"), fleet.topic("bound")
    binding = {"unit": "charge", "start": "earliest", "input_from": "/data", "dedupe_events": True}
    grants = {"mounts": [f"{fleet.shared}:rw"], "results_topic": fleet.topic("results")}
    topics = {plain: {"tenant": "plain", **grants}, bound: {"tenant": "bound", **grants, **binding}}
    checked("policy", json.dumps(topics))
    flag = f"--topics={json.dumps(topics)}"
    fleet.create_topics()
    fleet.cli("topics", "create", "--partitions=1", flag)
    request = {"unit": "charge"}
    fleet.send(("a", request), options=binary())
    fleet.send(
        ("a", structured({**request, "run_id": "own"})), ("a", structured(request, source="/other"))
    )
    fleet.send(("a", {**request, "idempotency_key": "own"}), options=binary())
    fleet.send(("a", request), ("a", request), options=binary(), topic=plain)
    fleet.send(*[("a", structured({"cents": 5}))] * 2, topic=bound)
    fleet.start("--dedupe-events", flag)

    results = sorted(fleet.results(8), key=lambda each: (each["tenant"], each["source"]["offset"]))
    replays = [(each["tenant"], each["receipt"]["replayed"]) for each in results]
    assert replays == [
        *[("bound", replayed) for replayed in (False, True)],
        *[("default", replayed) for replayed in (False, True, False, False)],
        *[("plain", False)] * 2,
    ]
    assert len(fleet.starts()) == 6 and results[0]["output"] == {"cents": 5}
    assert all(record["cloudevent"]["id"] == "17" for record in results + fleet.audit("finished"))


def test_a_dry_run_gives_the_verdict_and_touches_nothing(fleet):
    fleet.unit("charge", COUNT, side_effect=True)
    write_project(fleet.units, "built", "false", "cat")
    fleet.start("--allow=exec,code,tool")
    charge = {"unit": "charge", "idempotency_key": "once"}
    files = [{"path": "a", "text": "a"}, {"path": "b", "text": "b", "read_only": True}]
    admitted = [
        charge,
        {"unit": "built"},
        {"unit": "charge", "input_blob": "0" * 64, "large_output": True},
        {"exec": {"shell": "cat a"}, "files": files, "collect": {"globs": ["*"]}},
        {"code": {"blocks": [{"language": "python", "code": "1"}]}, "workspace": "w"},
        {"tool": {"name": "list_files", "arguments": {}}, "workspace": "w"},
        {**SHOW, "live": {}},
    ]
    refused = [
        {"unit": "absent"},
        {"inline": {"source": "1"}},
        {**SHOW, "deadline": "2001-01-01T00:00:00Z"},
    ]
    fleet.send(*[("a", {**request, "dry_run": True}) for request in admitted + refused])
    results = sorted(fleet.results(10), key=lambda each: each["source"]["offset"])
    reasons = ["dry_run"] * 7 + ["unit_not_found", "kind_not_allowed", "deadline_passed"]
    assert [verdict(each) for each in results] == [("rejected", reason) for reason in reasons], (
        results
    )
    assert fleet.starts() == [] == fleet.audit("started")
    assert fleet.cli("receipt", "list").stdout == fleet.cli("workspace", "list").stdout == ""
    assert fleet.cli("cache", "list").stdout == ""

    assert not fleet.ask(charge)["receipt"]["replayed"]
    assert verdict(fleet.ask({**charge, "dry_run": True})) == ("rejected", "dry_run")
    assert len(fleet.starts()) == 1 and fleet.verify()["verified"]


def test_an_event_whose_repeats_could_not_be_told_is_refused_where_they_count(fleet):
    fleet.start("--allow=exec", "--dedupe-events")
    fleet.send(SHOW, options=binary(id="x" * 2000))
    [result] = fleet.results(1)
    assert verdict(result) == ("rejected", "invalid_request") and "ce_id" in result["message"]
