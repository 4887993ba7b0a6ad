"""Units that speak the agent protocol."""

import json
import os

import pytest
from engines import docker, image_files  # noqa: F401
from harness import once, rows, verdict, write_unit

START, END = "---OPENJARVIS_OUTPUT_START---", "---OPENJARVIS_OUTPUT_END---"
AGENT = {"protocol": "agent"}
EMPTY = {"content": "", "tool_results": [], "turns": 1, "metadata": {}}
SECRETS = {"RUNFLEET_SECRET_MODEL_KEY": "sk-model-7Hq2", "RUNFLEET_SECRET_SEARCH": "tvly-93kfA1"}
WANTS = {"environment_variables": [{"name": "MODEL_KEY", "secret_ref": "model.key"}]}
# Hex is not redacted, so this shows what an agent got.
MIRROR = f"""
local $/; my $read = <STDIN>; my $variables = join " ", %ENV;
printf qq(thinking\\n{START}\\n{{"content": "%s", "metadata": {{"variables": "%s"}}}}\\n{END}\\n),
    unpack("H*", $read), unpack("H*", $variables);
"""
PARROT = "import json, sys; got = json.load(sys.stdin); print(got['say']); sys.exit(got['exit'])"


def ask(folder, *requests, flags=()):
    flags = [f"--units={folder}", "--allow-secret=a=model.key,a=search", *flags]
    return once(*requests, flags=flags, env={**os.environ, **SECRETS})


def mirrored(result):
    """What MIRROR read, and its variables."""
    assert verdict(result) == ("succeeded", None), (result["message"], result["stderr"])
    texts = result["output"]["content"], result["output"]["metadata"]["variables"]
    read, variables = (bytes.fromhex(text).decode() for text in texts)
    return json.loads(read), variables


def say(folder, *texts, code=0):
    """The results of an agent that prints these."""
    write_unit(folder, "a", ["python3", "-c", PARROT], extras=AGENT, **WANTS)
    return ask(folder, *[{"unit": "a", "input": {"say": text, "exit": code}} for text in texts])


def marked(answer):
    return f"{START}{json.dumps(answer)}{END}"


def test_an_agent_reads_its_input_with_defaults_and_nothing_that_is_empty(folder):
    write_unit(folder, "a", ["perl", "-e", MIRROR], extras={**AGENT, "accepts_files": True})
    full = {"prompt": "é", "agent_id": "other", "model": "m", "more": [1]}
    results = ask(
        folder,
        {"unit": "a", "input": {"prompt": "hi"}},
        {"unit": "a", "input": full, "workspace": "w"},
    )
    assert [mirrored(result)[0] for result in results] == [
        {"prompt": "hi", "agent_id": "a", "model": ""},
        {**full, "_workspace": "w"},
    ]


@pytest.mark.parametrize("backend", ["native", "docker"])
def test_secrets_reach_an_agent_on_stdin_alone(request, folder, backend):
    command, extras, flags = ["perl", "-e", MIRROR], AGENT, []
    if backend == "docker":
        engine, image = request.getfixturevalue(backend), "localhost/runfleet-agent:1"
        engine.add_image(image, image_files("perl"), f"ENTRYPOINT {json.dumps(command)}")
        command, extras = ["@entrypoint"], {**AGENT, "container": {"image": image}}
        flags = [*engine.flags(), f"--allow-image={image}"]
    write_unit(folder, "a", command, extras=extras, **WANTS)
    result = ask(folder, {"unit": "a", "secrets": {"SEARCH_KEY": "search"}}, flags=flags)
    read, variables = mirrored(result)
    assert read["_secrets"] == dict(zip(("MODEL_KEY", "SEARCH_KEY"), SECRETS.values(), strict=True))
    assert result["sandbox"]["backend"] == backend and "RUNFLEET_RUN_ID" in variables
    assert not any(text in variables for pair in read["_secrets"].items() for text in pair)


def test_a_request_can_neither_forge_nor_replace_what_the_worker_adds(folder):
    write_unit(folder, "a", "true", extras=AGENT, **WANTS)
    results = ask(
        folder,
        {"unit": "a", "input": {"_secrets": {}}},
        {"unit": "a", "input": {"_workspace": "w"}},
        {"unit": "a", "secrets": {"MODEL_KEY": "search"}},
    )
    assert [result["reason"] for result in results] == [
        *("input_invalid", "input_invalid", "secret_not_allowed")
    ]


def test_the_answer_is_the_last_pair_of_markers_that_holds_an_object(folder):
    quoting = f'it said "{START}{{}}{END}" and \\'
    answers = {
        f"log {marked({'content': 'a'})} log": "a",
        f"{marked({'content': 'a'})}\n{marked({'content': 'b'})}": "b",
        f"{marked({'content': 'a'})}{START}broken{END}{marked([1])}{START}": "a",
        f'{END} {START} 5" of snow {START}\r\n{{"content": "a"}}\r\n{END}': "a",
        marked({"content": quoting}): quoting,
        f'{START}"' * 25_000 + marked({"content": "a"}): "a",
    }
    results = say(folder, *answers)
    assert [result["output"] for result in results] == [
        {**EMPTY, "content": content} for content in answers.values()
    ]


def test_the_output_has_each_default_and_no_secret(folder):
    tool = {"tool_name": "search", "content": "found", "success": False}
    answer = {
        "content": f"my key is {SECRETS['RUNFLEET_SECRET_MODEL_KEY']}",
        "tool_results": [{**tool, "cost": 1}, {}],
        "metadata": {"tokens": 7},
        "turns": 9,
        "error": False,
        "other": 1,
    }
    full, bare = say(folder, marked(answer), marked({"content": None, "error": None}))
    assert full["output"] == {
        "content": "my key is [REDACTED:MODEL_KEY]",
        "tool_results": [tool, {"tool_name": "unknown", "content": "", "success": True}],
        "turns": 1,
        "metadata": {"tokens": 7},
    }
    assert "sk-model" not in json.dumps(full) and bare["output"] == EMPTY


def test_what_is_no_answer_is_never_a_success(folder):
    key = SECRETS["RUNFLEET_SECRET_MODEL_KEY"]
    failures = {
        '{"content": "a"}': ("output_unreadable", f"there is no {START}"),
        f"{END}{{}}{START}": ("output_unreadable", "no JSON object"),
        marked("text"): ("output_unreadable", "no JSON object"),
        marked({"content": 1}): ("output_invalid", "`content`"),
        marked({"tool_results": ["a"]}): ("output_invalid", "must be an object"),
        marked({"error": True, "content": f"bad {key}"}): ("agent_error", "bad [REDACTED:MODEL"),
        marked({"error": "no model"}): ("agent_error", ": no model"),
    }
    for result, (reason, hint) in zip(say(folder, *failures), failures.values(), strict=True):
        assert verdict(result) == ("failed", reason) and hint in result["message"]
        assert result["output"] is None
    assert verdict(say(folder, marked({}), code=3)) == ("failed", "nonzero_exit")


def test_an_unguarded_turn_is_on_the_trail_from_its_start_and_leaves_no_receipt(fleet):
    script = (
        "echo up >>/shared/starts; until [ -e /shared/all ]; do sleep 0.02; done; "
        f"echo '{marked({})}'"
    )
    fleet.unit("a", script, extras=AGENT)
    worker = fleet.start()
    fleet.send({"unit": "a", "run_id": "turn"})
    fleet.await_starts(1)
    (started,) = fleet.audit("started")
    assert (started["run_id"], started["attempt"]) == ("turn", 1)
    assert "operation_key" not in started

    fleet.open_gate()
    assert (fleet.result("turn")["output"], fleet.result("turn")["receipt"]) == (EMPTY, None)
    worker.stop()
    (status,) = rows(fleet.cli("status", "turn").stdout)
    assert (status["state"], status["status"]) == ("finished", "succeeded")
    key = f"--key={fleet.key}.pub"
    assert rows(fleet.cli("audit", "reconcile", key).stdout)[-1]["reconciled"]
    fleet.stack.redis("FLUSHALL")
    fleet.cli("receipt", "rebuild", key, f"--audit-key={fleet.key}")
    assert fleet.audit("receipts_rebuilt") and not rows(fleet.cli("receipt", "list").stdout)
