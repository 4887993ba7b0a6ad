"""Live runs, as their streams in Redis show them."""

import json

import pytest
from askers import (  # noqa: F401
    MIB,
    SUCCEEDED,
    new_name,
    own_service,
    serving,
    shell,
    tool,
)
from engines import podman  # noqa: F401
from harness import until, verdict, write_files
from stores import digest, raw

SECRET = "sk_live_51Hx9Qm2"
CHUNK = 16 * 1024
VERDICT = ("status", "reason", "message", "exit_code", "signal")
# The secret comes in two writes, with the gate between them.
LEAK = """
printf 'first\\n%.8s' "$KEY"
until [ -e "/shared/$RUNFLEET_RUN_ID" ] || [ -e /shared/all ]; do sleep 0.02; done
printf '%s\\nlast' "${KEY#????????}"
"""


@pytest.fixture(scope="module")
def service(stack):
    with serving(stack) as members:
        wants = [{"name": "KEY", "secret_ref": "payments.key"}]
        members.fleet.unit("leak", LEAK, environment_variables=wants, output_mode="text_stdout")
        write_files(members.fleet.folder, {"secrets/payments.key": SECRET})
        members.start(
            f"--secrets-dir={members.fleet.folder}/secrets",
            "--allow-secret=leak=payments.key",
            other={"tenant": "other"},
        )
        yield members


def begin(service, request, **live):
    run_id = service.send({**request, "live": live or True})
    return run_id, service.watch(run_id)


def end(service, run_id):
    """Gives the result, which the last entry agrees with."""
    result, watcher = service.result(run_id), service.watch(run_id)
    assert watcher.verdict() == {key: result[key] for key in VERDICT}
    assert watcher.kinds()[-1] == "end"
    return result


def test_output_shows_while_the_run_goes_on(service):
    run_id = service.hold(r"printf 'prompt \377'; printf oops >&2", "echo bye; exit 3", live=True)
    watcher = service.watch(run_id)
    watcher.await_text("prompt \udcff")
    watcher.await_text("oops", "stderr")
    assert watcher.kinds()[0] == "start" and "end" not in watcher.kinds()
    service.fleet.open_gate(run_id)

    result = end(service, run_id)
    assert (result["exit_code"], result["stdout"]) == (3, "prompt \ufffdbye\n")
    assert watcher.text() == "prompt \udcffbye\n"
    offset = 0
    for after, kind, data in watcher.entries():
        offset += len(raw(data)) if kind.startswith("std") else 0
        assert after == offset
    assert all(int(service.redis("PTTL", key)) > 0 for key in watcher.keys[:2])


def test_only_a_run_that_asks_has_a_stream_and_only_its_tenant_finds_it(service):
    plain = service.must(shell("echo a"))["run_id"]
    others = service.must(shell("echo a", live=True), topic="other")["run_id"]
    assert service.watch(others, "other").verdict()["status"] == "succeeded"
    assert service.watch(plain).entries() == service.watch(others).entries() == []


@pytest.mark.parametrize(
    "request_",
    [
        {"code": {"text": "```sh\nprintf a\n```\n```py\nprint('b')\n```"}},
        tool("shell", command="echo ab", timeout=60),
    ],
    ids=["code", "tool"],
)
def test_other_kinds_can_be_followed_without_the_helpers_bytes(service, request_):
    fields = {"files": [{"path": "a", "text": "x"}], "collect": {"globs": ["a"]}}
    run_id, watcher = begin(service, {**request_, **fields, "workspace": new_name()})
    assert verdict(end(service, run_id)) == SUCCEEDED
    assert watcher.text() == "ab\n" and watcher.kinds().count("start") == 1


def test_input_follows_the_requests_own_and_may_come_early(service):
    run_id = new_name()
    watcher = service.watch(run_id)
    watcher.type("early ")
    begin(service, {"exec": {"argv": ["cat"], "stdin": "given "}, "run_id": run_id}, stdin=True)
    watcher.await_text("given early ")
    watcher.type(b"\0late")
    assert watcher.tell("type", "close", "") == "taken"
    assert end(service, run_id)["stdout"] == "given early \0late"
    assert watcher.tell("type", "stdin", "too late") == "ended"


def test_a_run_that_did_not_ask_for_input_gets_none(service):
    run_id = new_name()
    service.watch(run_id).type("unasked")
    begin(service, shell("cat", run_id=run_id))
    assert end(service, run_id)["stdout"] == ""


def test_input_that_nobody_reads_holds_its_sender_back_and_is_not_lost(service):
    run_id = service.hold("", "sha256sum", live={"stdin": True})
    watcher = service.watch(run_id)
    chunks = [bytes([n]) * CHUNK for n in range(128)]
    waiting = list(chunks)
    while watcher.tell("type", "stdin", waiting[0]) == "taken":
        waiting.pop(0)
    service.fleet.open_gate(run_id)
    for chunk in waiting:
        watcher.type(chunk)
    until(lambda: watcher.tell("type", "close", "") == "taken", "room for the end")
    assert end(service, run_id)["stdout"].split()[0] == digest(b"".join(chunks))


def test_a_flood_leaves_a_bounded_stream_with_true_offsets(service):
    whole = "".join(f"{n}\n" for n in range(1, 2_000_001))
    run_id, watcher = begin(service, shell("seq 2000000"))
    assert end(service, run_id)["stdout_truncated"]
    entries = [(after, data) for after, kind, data in watcher.entries() if kind == "stdout"]
    assert all(whole[after - len(data) : after] == data for after, data in entries)
    assert entries[-1][0] == len(whole)
    assert sum(len(data) for _, data in entries) <= MIB + CHUNK


def test_terminate_lets_every_process_tidy_up_and_keeps_the_files(service):
    child = "trap 'printf child >b; exit' TERM; echo ready; while :; do sleep 0.02; done"
    script = f"trap 'wait; printf main >a; exit 7' TERM; setsid sh -c \"{child}\" & wait"
    fields = {"workspace": new_name(), "collect": {"globs": ["?"]}}
    run_id, watcher = begin(service, shell(script, **fields))
    watcher.await_text("ready")
    assert watcher.tell("terminate", 600_000) == "taken"
    result = end(service, run_id)
    assert (result["exit_code"], result["workspace"]["entries"]) == (7, 2)
    assert [file["text"] for file in result["files"]] == ["main", "child"]


def test_a_run_that_ignores_terminate_is_killed_after_the_grace(service):
    script = "trap '' TERM; touch a; echo ready; sleep 600"
    run_id, watcher = begin(service, shell(script, workspace=new_name()))
    watcher.await_text("ready")
    asked_ms = service.redis.now_ms()
    watcher.tell("terminate", 500)
    result = end(service, run_id)
    assert service.redis.now_ms() - asked_ms >= 500
    assert (verdict(result), result["signal"]) == (("failed", "killed_by_signal"), 9)
    assert result["workspace"]["changed"]


def test_a_watcher_learns_of_every_other_ending_too(service):
    rejected, watcher = begin(service, {"unit": "absent"})
    assert end(service, rejected)["reason"] == "unit_not_found" and watcher.kinds() == ["end"]

    first = service.must(shell("echo a", live=True))["run_id"]
    replayed, watcher = begin(service, shell("echo a", idempotency_key=first))
    assert end(service, replayed)["receipt"]["replayed"] and watcher.kinds() == ["end"]

    slow, _ = begin(service, shell("cat", limits={"timeout_seconds": 0.3}), stdin=True)
    assert end(service, slow)["status"] == "timed_out"

    cancelled = service.hold("", live=True)
    service.fleet.cli("cancel", cancelled)
    assert end(service, cancelled)["status"] == "cancelled"


def test_a_secret_that_comes_in_pieces_is_redacted(service):
    run_id, watcher = begin(service, {"unit": "leak"})
    watcher.await_text("first\n")
    service.fleet.open_gate(run_id)
    result = end(service, run_id)
    assert watcher.text() == result["stdout"] == "first\n[REDACTED:PAYMENTS_KEY]\nlast"
    assert SECRET[:8] not in json.dumps(watcher.entries())


@pytest.mark.parametrize("kind", ["native", "local", "podman"])
def test_a_terminal_echoes_resizes_and_interrupts(request, kind):
    service = request.getfixturevalue("service" if kind == "native" else "own_service")
    if kind == "local":
        service.start("--backend=local")
    elif kind == "podman":
        service.start(*request.getfixturevalue("podman").flags())
    command = {"exec": {"argv": ["python3", "-q"], "env": {"TERM": "dumb"}}}
    run_id, watcher = begin(service, command, terminal=True, rows=30, columns=100)
    size = "import os, time; print(*os.get_terminal_size(2))\r"

    watcher.await_text(">>> ")
    watcher.type(size)
    watcher.await_text("get_terminal_size(2))\r\n100 30\r\n")
    watcher.tell("resize", 40, 120)
    watcher.type("while os.get_terminal_size().lines == 30: time.sleep(0.02)\r\r" + size)
    watcher.await_text("120 40\r\n")
    watcher.type("print(6 * 7); [time.sleep(0.02) for _ in range(9999)]\r")
    watcher.await_text("42\r\n")
    watcher.type("\x03")
    watcher.await_text("KeyboardInterrupt\r\n>>> ")
    watcher.type("exit(5)\r")

    result = end(service, run_id)
    assert (result["exit_code"], result["stderr"], result["stdout"]) == (5, "", watcher.text())


def test_ended_runs_keep_a_bounded_amount_together(service):
    watchers = []
    for _ in range(18):
        run_id, watcher = begin(service, shell(f"head -c {MIB} /dev/zero"))
        end(service, run_id)
        watchers.append(watcher)
    until(lambda: not watchers[1].entries(), "the oldest to go")
    assert all(watcher.entries() for watcher in watchers[2:])


def test_a_terminals_end_reaches_a_program_that_drops_what_was_typed(service):
    source = "import sys, termios, time; time.sleep(0.2); termios.tcflush(0, termios.TCIFLUSH)"
    command = {"exec": {"argv": ["python3", "-c", f"{source}; sys.stdin.read()"]}}
    run_id, watcher = begin(service, command, terminal=True)
    watcher.tell("type", "close", "")
    assert end(service, run_id)["status"] == "succeeded"
