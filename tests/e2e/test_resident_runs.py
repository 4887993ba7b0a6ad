"""What a resident unit's runs share and what they do not, and what ends a resident."""

import subprocess

from harness import as_line, checked, once, until, verdict, write_files, write_unit
from network import SERVER, network  # noqa: F401
from publishing import Team, listed
from reloading import Config, reload
from test_fleet_servers import add_addresses
from test_holds import await_hold, bind, order
from test_monitoring import Watched
from test_network import TCP, port_of

SECRET = "sk-live-51Hx9Qm2"
COUNTER = """
import os, sys, time
print("loading")
if os.path.exists("/shared/broken"):
    sys.exit("no model at all")
calls = 0

def run(request):
    global calls
    calls += 1
    exec(request.get("do", ""))
    return {"calls": calls, "run": os.environ["RUNFLEET_RUN_ID"], "big": "x" * request.get("x", 0)}
"""
NATIVE = {
    "onboarding_mode": "native",
    "callable_ref": "m:run",
    "run_config": {"command": []},
    "files": {"m.py": COUNTER},
}
KEYED = {"environment_variables": [{"name": "KEY", "secret_ref": "key"}]}
# Prints each call, and answers with it.
ECHO = r"""echo '{"ready": true}'
while read -r call; do echo "$call"; echo "${call%%,*}, \"output\": $call}"; done"""


def doing(code="", **keys):
    return {"unit": "u", "input": {"do": code}, **keys}


def summary(result):
    return result["reason"], (result["output"] or {}).get("calls"), result["sandbox"]["reused"]


def test_each_run_has_its_own_outcome_and_only_some_end_the_sandbox(folder):
    retry = {"backoff_seconds": 0.01, "on": ["nonzero_exit"], "final_exit_codes": [1, 65]}
    extras = {"resident": {}, "accepts_files": True, "retry": retry}
    write_unit(folder / "units", "u", ["m"], extras=extras, **NATIVE, **KEYED)
    write_files(folder, {"secrets/key": SECRET})
    flags = [f"--units={folder}/units", f"--secrets-dir={folder}/secrets", "--allow-secret=u=key"]
    files = {"files": [{"path": "in", "text": "a"}], "collect": {"globs": ["out"]}}
    forged = '{"id": "00000000000000000000000000000000", "output": {}}'
    hasty = {"limits": {"timeout_seconds": 1}}
    steps = [
        (doing(run_id="first"), (None, 1, False)),
        (doing(f"print({forged!r}); print('{{', end=''); os.write(2, b'e')"), (None, 2, True)),
        (doing("raise ValueError(os.environ['KEY'])"), ("nonzero_exit", None, True)),
        (doing("sys.exit(65)"), ("nonzero_exit", None, True)),
        (doing("print('y' * 3_000_000)"), (None, 5, True)),
        (doing(), (None, 6, True)),
        (doing("os._exit(65)"), ("nonzero_exit", None, True)),
        (doing("print('asleep'); time.sleep(60)", **hasty), ("timeout", None, False)),
        (doing(**hasty), (None, 1, False)),
        ({"unit": "u", "input": {"x": 17 << 20}}, ("output_too_large", None, False)),
        (doing("os.environ['RUNFLEET_ATTEMPT'] == '2' or sys.exit(75)"), (None, 2, True)),
        (doing("os.rename('in', 'out')", **files), (None, 1, False)),
    ]
    results = once(*[request for request, _ in steps], flags=[*flags, "--slots=1"])
    assert [summary(each) for each in results] == [expected for _, expected in steps]

    first, noisy, raised, exited, long, quiet, _, late, _, _, retried, apart = results
    assert (first["output"]["run"], first["stdout"], first["exit_code"]) == ("first", "", 0)
    assert (noisy["stdout"], noisy["stderr"]) == (forged + "\n{", "e")
    assert "ValueError: [REDACTED" in raised["message"] and SECRET not in str(raised)
    assert (raised["exit_code"], exited["exit_code"], exited["attempt"]) == (1, 65, 1)
    assert long["stdout_truncated"] and not quiet["stdout_truncated"] and quiet["stdout"] == ""
    assert [each["path"] for each in apart["files"]] == ["out"]
    assert (late["stdout"], retried["attempt"]) == ("asleep\n", 2)


def test_commands_that_keep_the_protocol_and_some_that_do_not(folder):
    commands = {
        "echo": ECHO,
        "one-shot": ECHO.replace("; done", "; break; done"),
        "deaf": "echo '{\"ready\": true}'",
        "mute": "echo waiting >&2; sleep 60",
    }
    for name, command in commands.items():
        resident = {"load_seconds": 1} if name == "mute" else {}
        write_unit(folder / "units", name, command, extras={"resident": resident}, side_effect=True)
    names = ["echo", "echo", "one-shot", "one-shot", "one-shot", "deaf", "mute"]
    requests = [{"unit": name, "input": {"n": n}} for n, name in enumerate(names)]
    *answered, deaf, mute = once(*requests, flags=[f"--units={folder}/units", "--slots=1"])

    assert [each["sandbox"]["reused"] for each in answered] == [False, True, False, False, False]
    assert len({each["output"].pop("id") for each in answered}) == len(answered)
    for n, each in enumerate(answered):
        assert each["output"] == {
            "run_id": each["run_id"],
            "operation_key": each["receipt"]["operation_key"],
            "traceparent": None,
            "tracestate": None,
            "input": {"n": n},
            "attempt": 1,
        }
    for each in (deaf, mute):
        assert (each["reason"], each["attempt"], each["receipt"]) == ("load_failed", 0, None)
    assert mute["stderr"] == "waiting\n" and "within 1 s" in mute["message"]


def test_a_fleet_keeps_shows_and_ends_residents(fleet):
    fleet.unit("charge", ["m"], True, {"resident": {}}, **NATIVE)
    team = Team(fleet)
    team.publish(write_unit(team.folder, "echo", ECHO, extras={"resident": {}}))
    config = bind(fleet, mounts=[f"{fleet.shared}:rw"])
    watched = Watched(fleet, config, team.trust, "--slots=2", "--memory-mb=1024")

    (fleet.shared / "broken").touch()
    request = {"unit": "charge", "run_id": "again"}
    failed = fleet.ask(request)
    assert verdict(failed) == ("failed", "load_failed") and "no model at all" in failed["stderr"]
    order(fleet, 0)
    await_hold(fleet, "load_failed")
    assert "no model at all" in watched.worker.log() and fleet.audit("started") == []
    (fleet.shared / "broken").unlink()
    assert summary(fleet.result("order-0")) == (None, 1, False)
    assert summary(fleet.ask(request)) == (None, 1, False)  # Another topic has another resident.

    metrics = watched.await_metric("kept_sandboxes_idle", 2)
    assert (metrics["memory_free_bytes"], metrics["kept_memory_bytes"]) == (0, 1 << 30)
    until(lambda: listed(fleet, "top")[0]["kept_sandboxes"] == 2, "top to show them")
    assert fleet.ask({"unit": "echo"})["status"] == "succeeded"
    assert watched.metrics()["kept_sandboxes_evicted_total"] == 1
    team.revoke("echo@1")
    watched.await_metric("kept_sandboxes", 1)

    stuck = "open('/shared/starts', 'w').write('a'); time.sleep(60)"
    fleet.send({"unit": "charge", "run_id": "stuck", "input": {"do": stuck}})
    fleet.await_starts(1)
    fleet.cli("cancel", "stuck")
    assert summary(fleet.result("stuck")) == ("cancel_requested", None, True)
    assert summary(fleet.ask({"unit": "charge"})) == (None, 1, False)


def test_new_grants_end_the_residents_that_have_a_mount_and_cut_no_run_short(fleet):
    for name in ("u", "busy"):
        fleet.unit(name, ["m"], extras={"resident": {}}, **NATIVE)
    fleet.unit("bare", ["m"], extras={"resident": {}, "mounts": []}, **NATIVE)
    topic = fleet.topic("other")
    config = Config(fleet, topics={topic: {}})
    fleet.cli("topics", "create", "--partitions=1", config.flag)
    worker = fleet.start(config.flag)

    def calls(*units):
        return [fleet.ask({"unit": unit})["output"]["calls"] for unit in units]

    assert calls("u", "bare") == [1, 1]
    reload(worker)
    assert calls("u", "bare") == [2, 2]

    gated = "open('/shared/starts', 'w').write('a')\n"
    gated += "while not os.path.exists('/shared/all'): time.sleep(0.02)"
    fleet.send(doing(gated, unit="busy", run_id="gated"))
    fleet.await_starts(1)
    write_files(fleet.folder, {"data/file": ""})
    config.write(topics={topic: {"mounts": [f"{fleet.folder}/data"]}})
    reload(worker)
    fleet.open_gate()
    assert summary(fleet.result("gated")) == (None, 1, False)
    assert calls("u", "busy", "bare") == [1, 1, 3]


# A connected datagram socket asks for a route, and sends nothing.
PROBE = """
import socket

def run(request):
    try: socket.socket(type=socket.SOCK_DGRAM).connect((request["address"], request["port"]))
    except PermissionError: return {"denied": True}
    return {"denied": False}
"""


def test_an_address_that_is_denied_later_is_denied_to_an_idle_resident(network, folder):  # noqa: F811
    old, new = add_addresses(network, 2)
    network.names["redis.test"] = old
    port = port_of(network.host.listen(TCP, ""))
    fields = {**NATIVE, "files": {"m.py": PROBE}, "resource_limits": {"network_access": True}}
    write_unit(folder / "units", "idle", ["m"], extras={"resident": {}}, **fields)
    write_unit(folder / "units", "fresh", ["m"], **fields)
    flags = [f"--units={folder}/units", "--redis-url=redis://redis.test"]
    flags += ["--allow-network=idle", "--allow-network=fresh"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(network.command(flags), **pipes) as worker:

        def probe(unit, address):
            request = {"unit": unit, "input": {"address": address, "port": port}}
            print(as_line(request), file=worker.stdin, flush=True)
            result = checked("result", worker.stdout.readline())
            return result["output"]["denied"], result["sandbox"]["reused"]

        assert [probe("idle", each) for each in (old, new)] == [(True, False), (False, True)]
        network.names["redis.test"] = new
        until(lambda: probe("fresh", new)[0], "the worker to learn of the new address")
        assert [probe("idle", each) for each in (new, SERVER)] == [(True, True), (False, True)]
