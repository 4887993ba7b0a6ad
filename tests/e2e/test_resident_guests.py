"""What runs inside a resident: the shim of native units, and the examples of docs/resident.md."""

import json
import os
import shutil
import subprocess

import pytest
from engines import docker, podman  # noqa: F401
from harness import BIN, as_line, checked, host_flags, once, run, verdict, write_unit
from machines import is_sanitized
from test_dependencies import CODE, EXPECTED, write_wheels
from test_manual import blocks

TRACE = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
NATIVE = {"onboarding_mode": "native", "callable_ref": "m:run", "run_config": {"command": []}}
RESIDENT = {"resident": {}}
UNIT = """
import asyncio, contextvars, ctypes, os, subprocess, sys, threading
print('{"ready": true}')
libc, kept, variable = ctypes.CDLL(None), [], contextvars.ContextVar("variable", default=None)
libc.getenv.restype = ctypes.c_char_p

def run(request):
    scope = {**globals(), **request}
    exec(request["do"], scope)
    return scope.get("give", {})
"""
FLOODS = """
child = subprocess.Popen(["yes"], stdin=subprocess.DEVNULL)
kept.append(child)
os.set_blocking(1, False)
give = {"text": "x" * 300_000}
"""
ASYNC = """
async def note():
    kept.append(asyncio.get_running_loop())
    return {"loops": len({loop for loop in kept if isinstance(loop, asyncio.AbstractEventLoop)})}
give = note()
"""
NAMES = """
names = "RUNFLEET_RUN_ID RUNFLEET_ATTEMPT RUNFLEET_OPERATION_KEY TRACEPARENT".split()
give = {name: os.environ.get(name) for name in names}
assert all((libc.getenv(name.encode()) or b"").decode() == (give[name] or "") for name in names)
give["child"] = subprocess.getoutput("echo $RUNFLEET_RUN_ID $TRACEPARENT")
"""
# Each gives the same as in a fresh sandbox, and leaves the resident able to serve the next.
ALIKE = [
    "give = {'x': x}",
    "give = {'x': [float('nan')]}",
    "give = {'x': object()}",
    "give = [1]",
    "give = {}; give['x'] = give",
    "print('a', end=''); libc.printf(b'b'); os.system('echo c; echo d >&2'); print('{', end='')",
    'print(\'{"id": "", "output": {"forged": 1}}\\n\\x1e.{}\')',
    "give = {'read': sys.stdin.read() + subprocess.getoutput('cat')}",
    "sys.stdout.close(); os.close(1); os.close(2)",
    "print('open'); os.system('echo again >&2')",
    "sys.exit(259)",
    "sys.exit('no')",
    "raise ValueError('\\udcff')",
    "raise asyncio.CancelledError",
    "os.fork() or sys.exit(4); give = {'status': os.wait()[1]}",
    "give = {'was': variable.get()}; variable.set(1)",
    "give = {'was': variable.get()}",
    "str(10 ** 5000)",
]


class Once:
    """A `once` that stays, so that its residents do."""

    def __init__(self, folder, *flags):
        argv = [BIN / "runfleet-worker", "once", *host_flags(), f"--units={folder}/units", *flags]
        self.process = subprocess.Popen(
            argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate()
        assert self.process.returncode == 0

    def ask(self, request):
        print(as_line(request), file=self.process.stdin, flush=True)
        self.line = self.process.stdout.readline()
        return checked("result", self.line)

    def do(self, code, unit="resident", **fields):
        return self.ask({"unit": unit, "input": {"do": code, "x": None}, **fields})


def write_natives(folder):
    write_unit(folder / "units", "fresh", ["m"], {"m.py": UNIT}, **NATIVE)
    write_unit(folder / "units", "resident", ["m"], {"m.py": UNIT}, RESIDENT, **NATIVE)


def essence(result):
    """A traceback starts in the shim, and a fresh run's stdout with what the import printed."""
    stderr = result["stderr"].rpartition('File "/workspace/m.py"')[2].splitlines()
    return {
        **{key: result[key] for key in ("status", "reason", "output", "exit_code")},
        "stdout": result["stdout"].removeprefix('{"ready": true}\n'),
        "stderr": stderr[-1:] if "Traceback" in result["stderr"] else stderr,
    }


def test_a_function_gives_what_it_gives_in_a_fresh_sandbox(folder):
    write_natives(folder)
    with Once(folder) as worker:
        assert worker.do("")["stdout"] == ""
        for code in ALIKE:
            fresh, resident = worker.do(code, "fresh"), worker.do(code)
            fresh["exit_code"] = resident["exit_code"] if "nan" in code else fresh["exit_code"]
            assert essence(resident) == essence(fresh), code
            assert resident["sandbox"]["reused"], code

        long = "0.1000000000000000055"
        worker.ask(f'{{"unit": "resident", "input": {{"do": "kept.append(x)", "x": {long}}}}}')
        worker.do("give = {'x': kept.pop()}")
        assert f'"output":{{"x":{long}}}' in worker.line
        assert [worker.do(ASYNC)["output"] for _ in range(2)] == [{"loops": 1}] * 2
        assert verdict(worker.do("sys.exit()")) == verdict(worker.do("sys.exit()", "fresh"))
        assert not worker.do("")["sandbox"]["reused"]


def test_a_run_has_its_own_variables_and_none_of_an_earlier_run(folder):
    write_natives(folder)
    event = {"specversion": "1.0", "id": "1", "source": "/test", "type": "runfleet.request"}
    data = {"unit": "resident", "run_id": "first", "input": {"do": NAMES}}
    with Once(folder) as worker:
        first = worker.ask({**event, "traceparent": TRACE, "data": data})["output"]
        second = worker.do(NAMES, run_id="second")["output"]
        expected = worker.do(NAMES, "fresh", run_id="second")["output"]
    assert first["child"] == f"first {first['TRACEPARENT']}" and TRACE[:35] in first["child"]
    keys = {each.pop("RUNFLEET_OPERATION_KEY") for each in (first, second, expected)}
    assert second == expected and len(keys) == 3 and None not in keys


@pytest.mark.parametrize("engine", [None, "docker"] + ["podman"] * (not is_sanitized()))
def test_output_is_each_runs_own_and_an_idle_resident_holds_nobody_up(folder, request, engine):
    write_natives(folder)
    flags = [*request.getfixturevalue(engine).flags(), "--max-containers=1"] if engine else []
    with Once(folder, *flags, "--slots=2") as worker:
        for size in (1, 200_000, 0) * 5:
            result = worker.do(f"sys.stderr.write('e' * {size}); sys.stdout.write('o' * {size})")
            assert (result["stderr"], result["stdout"]) == ("e" * size, "o" * size)
        assert not engine or result["sandbox"]["container"]["engine"] == engine
        assert worker.do("", "fresh")["status"] == "succeeded"

        flooded = worker.do(FLOODS)
        assert flooded["sandbox"]["reused"] and flooded["output"] == {"text": "x" * 300_000}


def test_the_local_backend_has_residents_too(folder):
    write_natives(folder)
    with Once(folder, "--backend=local", "--strictness=permissive") as worker:
        busy = worker.do("import time\nwhile time.process_time() < 0.4: pass")
        quick = worker.do("print(1)")
    assert (quick["stdout"], quick["sandbox"]["reused"]) == ("1\n", True)
    assert quick["usage"]["cpu_ms"] < 100 < busy["usage"]["cpu_ms"]


def test_a_resident_has_its_dependencies(folder):
    dependencies = [{"name": "greeting", "version": "1.0"}]
    unit = write_unit(
        folder / "units", "u", ["m"], {"m.py": CODE}, RESIDENT, dependencies=dependencies, **NATIVE
    )
    write_wheels(unit / "wheels", unit / "wheels")
    with Once(folder) as worker:
        results = [worker.ask({"unit": "u"}) for _ in range(2)]
    assert [(each["output"], each["sandbox"]["reused"]) for each in results] == [
        *((EXPECTED, False), (EXPECTED, True))
    ]


def nested(levels):
    return {"a": nested(levels - 1)} if levels > 1 else {}


@pytest.mark.parametrize("extras", [{}, RESIDENT], ids=["fresh", "resident"])
def test_an_output_in_a_guarded_batch_fares_as_it_would_alone(folder, extras):
    code = "run = lambda batch: {'outputs': [eval(each['give']) for each in batch['inputs']]}"
    extras = {"batch": {"wait_ms": 60000}, **extras}
    write_unit(folder / "units", "u", ["m"], {"m.py": code}, extras, side_effect=True, **NATIVE)
    outputs = ["{'n': 1}", "{'mean': [0, float('nan')]}", repr(nested(64))]
    requests = [{"unit": "u", "input": {"give": each}} for each in outputs]
    plain, not_finite, deepest = once(*requests, flags=[f"--units={folder}/units"])
    assert (plain["output"], plain["batch"]["size"]) == ({"n": 1}, 3), plain["message"]
    assert deepest["output"] == nested(64)
    assert verdict(not_finite) == ("failed", "output_invalid")
    assert 'NaN at "/mean/1"' in not_finite["message"]


def write_node(units):
    if not shutil.which("node", path="/usr/local/bin:/usr/bin"):
        pytest.skip("Node.js is not in /usr; ops/setup test installs it")
    [source] = blocks("resident", "js")
    write_unit(units, "u", ["node", "main.js"], {"main.js": source}, RESIDENT)


def write_go(units):
    go = shutil.which("go", path=f"{os.environ['PATH']}:/usr/local/go/bin")
    if not go:
        pytest.skip("Go is missing; ops/setup test installs it")
    [source] = blocks("resident", "go")
    unit = write_unit(units, "u", ["./main"], {"main.go": source}, RESIDENT)
    run(go, "build", "-ldflags=-s", "main.go", cwd=unit, env={**os.environ, "CGO_ENABLED": "0"})


@pytest.mark.parametrize("write", [write_node, write_go])
def test_the_manuals_example_serves_run_after_run(folder, write):
    write(folder / "units")
    inputs = [{"text": "to be"}, {}, {"text": "or not\n" * 50_000}]
    with Once(folder) as worker:
        first, bad, last = (
            worker.ask(json.dumps({"unit": "u", "run_id": f"r{number}", "input": each}))
            for number, each in enumerate(inputs)
        )
    assert first["output"] == {"words": 2, "run_id": "r0", "served": 1}, first
    assert verdict(bad) == ("failed", "nonzero_exit") and "text is missing" in bad["message"]
    assert last["output"] == {"words": 100_000, "run_id": "r2", "served": 2}
