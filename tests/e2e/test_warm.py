"""Warm Python: a script behaves as after a cold start, and is contained as well. Every probe says
which start it had, so that no test passes by a quiet fall-back."""

import contextlib
import os
import shutil
import signal
import subprocess
from pathlib import Path
from textwrap import dedent

import pytest
from conftest import scratch_folder
from harness import (
    BIN,
    FREEFORM,
    IS_ROOT,
    PATIENCE,
    as_line,
    checked,
    descendants,
    host_flags,
    is_alive,
    lines,
    run,
    until,
    verdict,
    write_files,
    write_unit,
)
from legs import GATE, LEGS
from machines import is_sanitized

MIB = 1 << 20
PYTHON = os.environ.get("WARM_TEST_PYTHON", "/usr/bin/python3")
TELLS = (
    '__import__("os").write(2, b"warm\\n" if "runfleet-warm" in open("/proc/self/maps").read() '
    'else b"cold\\n")\n'
)
LOUD = 'class Loud:\n    def __del__(self): print("freed")\n'
ALIKE = {
    "main": """
        import sys
        print(sys.argv, getattr(sys, "orig_argv", 0), sys.flags, sys.path, sys.executable)
        print([(k, v) for k, v in globals().items() if k != "__loader__"], vars(__loader__))
        print(list(sys.modules), len(sys.meta_path), sys.path_importer_cache[__file__])
        print(sys.dont_write_bytecode, sys.warnoptions, sys.gettrace(), sys.exc_info())
    """,
    "process": """
        import os, resource, signal, time, locale
        for name in "cmdline environ comm limits".split():
            print(open(f"/proc/self/{name}").read())
        print(os.environ, os.listdir("/proc/self/fd"), os.readlink("/proc/self/exe"), os.getcwd())
        kinds = ("Cap", "Sig", "Shd", "NoNew", "Seccomp", "Umask", "Groups", "Threads", "PPid")
        print([l for l in open("/proc/self/status") if l.startswith(kinds) and l[:4] != "SigQ"])
        print(open("/proc/self/oom_score_adj").read(), open("/proc/self/cgroup").read())
        print(os.getsid(0) == os.getpid(), os.stat("/proc/self/fd").st_uid == os.getuid())
        print([signal.getsignal(n) for n in range(1, 32)], time.tzname, locale.setlocale(0))
        print([p for p in os.listdir("/proc") if p.isdigit()] == [str(os.getpid())], os.uname()[1])
    """,
    "streams": """
        import sys
        for s in sys.stdin, sys.stdout, sys.stderr:
            print(s, s.errors, s.line_buffering, s.write_through, s.seekable(), s.isatty())
        print(sys.stdin.read(), end="é", flush=True)
        print("again", file=open("/dev/stdout", "w"))
    """,
    "stack": """
        import inspect
        def dive(depth):
            try: return dive(depth + 1)
            except RecursionError: return depth
        print([frame[1:4] for frame in inspect.stack()], dive(0))
    """,
    "traceback": "import json\ndef parse(): json.loads('{')\nparse()",
    "hook": "import sys\nsys.excepthook = lambda *all: print(all[1], __file__)\n1 / 0",
    "exit": "print('buffered'); raise SystemExit(3)",
    "exit-none": "import sys; print('buffered'); sys.exit()",
    "exit-text": "import sys; sys.exit('why')",
    "exit-large": "import sys; sys.exit(257)",
    "exit-at-once": "import os; print('lost'); os._exit(4)",
    "interrupt": "import os; print('kept'); os.kill(os.getpid(), 2)",
    "killed": "import os; os.kill(os.getpid(), 15)",
    "cannot-flush": "import os; print('lost'); os.close(1)",
    "atexit": "import atexit; atexit.register(lambda: print('__file__' in globals()))",
    "thread": """
        import threading
        main = threading.main_thread()
        print(main.native_id == threading.get_native_id())
        threading.Thread(target=lambda: (main.join(), print("late"))).start()
    """,
    "finaliser": LOUD + "kept = Loud()",
    "finaliser-at-exit": LOUD + "kept = Loud(); raise SystemExit(0)",
    "finaliser-in-a-cache": LOUD + "import typing; typing.List[Loud]; kept = Loud()",
    "finaliser-in-a-module": LOUD + "import json; json.kept = Loud()",
    "finaliser-of-slots": LOUD + "    __slots__ = ()\nkept = Loud()",
    "generator": "def f():\n try: yield\n finally: print('closed')\ng = f(); next(g)",
    "weak": """
        import sys, _weakref
        sys.last_value = set()  # The first thing that finalising drops.
        watch = _weakref.ref(sys.last_value, lambda _: print("gone"))
    """,
    "open-file": "file = open(1, 'w', closefd=False); file.write('unflushed')",
    "other-stdout": "import io, sys; print('first'); sys.stdout = io.StringIO()",
    "c-buffers": "import ctypes; ctypes.CDLL(None).puts(b'from C')",
    "children": """
        import os, subprocess
        os.environ["ADDED"] = "1"
        print(subprocess.run(["env"], capture_output=True), flush=True)
        if os.fork(): print(os.wait()[1])
        else: print("child")
    """,
    "imports": """
        import sys
        for name in "math collections json random collections.abc datetime typing base64".split():
            __import__(name)
            print(sorted(sys.modules), hasattr(sys.modules.get("collections"), "abc"))
        import gc, json
        del sys.modules["json"]
        print(__import__("json") is json, gc.get_freeze_count() < 1000)
    """,
    "shadow": """
        import sys
        open("base64.py", "w").write("mine = 1")
        open("_json.py", "w").write("print('my accelerator')")
        sys.path.insert(0, "")
        import base64, json
        print(base64.mine, json.scanner.c_make_scanner)
    """,
    "blocked": """
        import sys
        sys.modules["_json"] = None
        print(__import__("json").encoder.c_make_encoder)
    """,
    "no-path": "import sys; sys.path.clear(); import json",
}
NATIVE = """
import os, sys
def handle(value):
    import base64
    return [value, base64.mine, sys.argv, str(sys.flags), sys.dont_write_bytecode, os.listdir()]
def fail(value):
    raise ValueError(value)
"""


def script(source, **fields):
    return {"inline": {"source": TELLS + dedent(source)}, **fields}


class Once:
    """A worker that answers one request at a time, and so uses one slot until it is given more."""

    def __init__(self, *flags, python=PYTHON):
        argv = [BIN / "runfleet-worker", "once", *host_flags(), "--allow=inline,exec"]
        self.log_file = os.memfd_create("log")
        self.process = subprocess.Popen(
            [*argv, f"--python={python}", *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log_file,
            text=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        family = descendants(self.process.pid)
        self.process.communicate(timeout=PATIENCE)
        self.log = self.await_log("")
        os.close(self.log_file)
        assert self.process.returncode == 0 and "Sanitizer" not in self.log, self.log
        assert not any(map(is_alive, family))

    def await_log(self, text):
        until(lambda: text.encode() in os.pread(self.log_file, MIB, 0), f"the log {text!r}")
        return os.pread(self.log_file, MIB, 0).decode()

    def send(self, *requests):
        self.process.stdin.write("".join(as_line(request) + "\n" for request in requests))
        self.process.stdin.flush()

    def receive(self):
        return checked("result", self.process.stdout.readline())

    def ask(self, request):
        self.send(request)
        return self.receive()

    def warm_up(self):
        until(lambda: start_of(self.ask(script("print({})"))) == "warm", "a warm start")

    def parents(self):
        found = []
        for pid in descendants(self.process.pid):
            with contextlib.suppress(OSError):
                if b"runfleet-warm-parent" in Path(f"/proc/{pid}/cmdline").read_bytes():
                    found.append(pid)
        return found


def start_of(result):
    return result["stderr"].partition("\n")[0]


def behaviour(result):
    names = ("status", "reason", "exit_code", "signal", "output", "stdout")
    return {"stderr": result["stderr"].partition("\n")[2], **{name: result[name] for name in names}}


def write_probe(units, name, source, argv=("probe.py",), **fields):
    files = {"probe.py": TELLS + dedent(source)}
    fields = {"output_mode": "text_stdout", "side_effect": False, **fields}
    write_unit(units, name, ["python3", "-I", *argv], files, **fields)


@pytest.fixture(scope="module")
def pair():
    """A warm worker and a cold one, with the same units."""
    folder = scratch_folder()
    for name, source in ALIKE.items():
        write_probe(folder, name, source, ("probe.py", "é", "", "-x"))
    write_probe(folder, "no-bytecode", ALIKE["main"], ("-B", "./probe.py"))
    write_probe(folder, "missing", "", ("absent.py",))
    zone = {"environment": {"TZ": "UTC-3"}}
    write_probe(folder, "zone", "import time; print(time.timezone)", run_config=zone)
    for function in ("handle", "fail"):
        manifest = {
            "unit_id": function,
            "onboarding_mode": "native",
            "artifact_source": {"ref": "work"},
            "callable_ref": f"work:{function}",
            "input_mode": "json_stdin",
            "output_mode": "output_file_json",
            "input_contract_ref": FREEFORM,
            "output_contract_ref": FREEFORM,
        }
        files = {"unit.json": manifest, "work.py": TELLS + NATIVE, "base64.py": "mine = 1"}
        write_files(folder / function, files)
    with Once(f"--units={folder}") as warm, Once(f"--units={folder}", "--warm-python=0") as cold:
        warm.warm_up()
        yield warm, cold
        assert cold.parents() == []
    shutil.rmtree(folder)


@pytest.mark.parametrize("unit", [*ALIKE, "no-bytecode", "handle", "fail"])
def test_a_unit_behaves_as_after_a_cold_start(pair, unit):
    warm, cold = (each.ask({"unit": unit, "run_id": unit, "input": {"n": 1}}) for each in pair)
    assert (start_of(warm), start_of(cold)) == ("warm", "cold"), warm
    assert behaviour(warm) == behaviour(cold)


def test_what_a_fork_cannot_do_starts_cold(pair):
    zone = pair[0].ask({"unit": "zone"})
    assert (start_of(zone), zone["stdout"]) == ("cold", "-10800\n")
    for request in ({"unit": "missing"}, {"inline": {"source": "def ("}}):
        warm, cold = (each.ask(request) for each in pair)
        assert (warm["exit_code"], warm["stderr"]) == (cold["exit_code"], cold["stderr"])
        assert warm["status"] == "failed"


def test_a_prepared_module_is_not_imported_again(pair):
    source = """
        import sys
        seen = []
        sys.addaudithook(lambda event, _: seen.append(event))
        import json
        print(json.dumps({"executed": "exec" in seen}))
    """
    assert [each.ask(script(source))["output"]["executed"] for each in pair] == [False, True]


def test_nothing_passes_from_one_run_to_the_next(pair):
    source = """
        import builtins, json, os, random
        left = [hasattr(json, "left"), hasattr(builtins, "left"), "LEFT" in os.environ]
        json.left = builtins.left = os.environ["LEFT"] = "1"
        print(json.dumps({"left": left, "random": random.random()}))
    """
    first, second = (pair[0].ask(script(source)) for _ in range(2))
    assert (start_of(first), start_of(second)) == ("warm", "warm")
    assert second["output"]["left"] == [False] * 3
    assert first["output"]["random"] != second["output"]["random"]


@pytest.mark.parametrize("size", [0, 16_000, 17_000, 300_000])
def test_a_source_of_any_size_is_a_file_of_the_runs_own(pair, size):
    source = f"""
        import json, os
        status = os.stat(__file__)
        count = open(__file__).read().count("ü")
        facts = [status.st_uid == os.getuid(), oct(status.st_mode), count]
        print(json.dumps(dict(facts=facts)))  # {"ü" * (size // 2)}
    """
    results = [each.ask(script(source)) for each in pair]
    assert [start_of(result) for result in results] == ["warm", "cold"]
    for result in results:
        assert result["output"]["facts"] == [True, "0o100644", size // 2 + 1]


def writable_memory(pid):
    memory = b""
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as file:
        for line in lines(Path(f"/proc/{pid}/maps").read_text()):
            if line.split()[1].startswith("rw"):
                start, end = (int(part, 16) for part in line.split()[0].split("-"))
                memory += os.pread(file.fileno(), end - start, start)
    return memory


@pytest.mark.skipif(not IS_ROOT, reason="only root can read a warm parent's memory")
def test_neither_the_parent_nor_its_keeper_holds_anything_of_a_run(pair):
    request = script("print(input())  # mark-of-run", input={"a": "mark-of-run"})
    assert start_of(pair[0].ask({**request, "run_id": "mark-of-run"})) == "warm"
    (parent,) = pair[0].parents()
    keeper = Path(f"/proc/{parent}/stat").read_text().rpartition(") ")[2].split()[1]
    for pid in [parent] if is_sanitized() else [parent, keeper]:  # Their shadow takes terabytes.
        memory = writable_memory(pid)
        assert PYTHON.encode() in memory and b"mark-of-run" not in memory


def test_a_parent_that_dies_is_replaced_and_fails_no_run(pair):
    (parent,) = pair[0].parents()
    os.kill(parent, signal.SIGKILL)
    assert pair[0].ask(script("print({})"))["status"] == "succeeded"
    pair[0].warm_up()


def test_tenants_share_no_parent(fleet):
    topics = {
        fleet.topic(name): {
            "tenant": name,
            "results_topic": fleet.topic(f"{name}-results"),
            "allow": ["inline"],
        }
        for name in "ab"
    }
    flag = f"--topics={as_line(topics)}"
    fleet.cli("topics", "create", "--partitions=1", flag)
    fleet.start(flag, "--slots=1")
    request = script("""print('{"hash": %d}' % hash("text"))""")
    hashes = {"a": [], "b": []}

    def each_has_started_warm_twice():
        for name, seen in hashes.items():
            result = fleet.ask(request, f"--topic={fleet.topic(name)}", flag)
            seen += [result["output"]["hash"]] if start_of(result) == "warm" else []
        return all(len(seen) >= 2 for seen in hashes.values())

    until(each_has_started_warm_twice, "warm starts")
    assert [len(set(seen)) for seen in hashes.values()] == [1, 1]
    assert hashes["a"][0] != hashes["b"][0]


def test_parents_are_bounded_in_number_and_their_children_in_time():
    waits = script("import signal; signal.pause()", limits={"timeout_seconds": 1})
    with Once("--slots=4", "--warm-python=2") as worker:
        worker.send(*[waits] * 4)
        assert {worker.receive()["status"] for _ in range(4)} == {"timed_out"}
        until(lambda: len(worker.parents()) >= 2, "two parents")
        worker.send(*[waits] * 4)
        results = [worker.receive() for _ in range(4)]
        assert {result["status"] for result in results} == {"timed_out"}
        assert len(worker.parents()) == 2
        assert 1 <= [start_of(result) for result in results].count("warm") <= 2


def test_a_warm_run_has_the_network_and_the_mounts_that_it_was_granted(folder):
    if not shutil.which("slirp4netns") or not os.access("/dev/net/tun", os.R_OK | os.W_OK):
        pytest.skip("a network takes slirp4netns and /dev/net/tun")
    source = "import _socket; print(len(_socket.if_nameindex())); open('/data/made', 'x').close()"
    (folder / "data").mkdir()
    mounts = [{"source": f"{folder}/data", "target": "/data", "writable": True}]
    granted = {"extras": {"mounts": mounts}, "resource_limits": {"network_access": True}}
    write_probe(folder / "units", "granted", source, **granted)
    grants = ("--allow-network=granted", f"--allow-mount={folder}/data:rw")
    with Once(f"--units={folder}/units", *grants) as worker:
        worker.warm_up()
        result = worker.ask({"unit": "granted"})
    assert (result["stderr"], result["stdout"]) == ("warm\n", "2\n")
    assert (folder / "data/made").stat().st_uid == os.geteuid()


def make_venv(folder, pth=""):
    run(PYTHON, "-m", "venv", "--without-pip", folder / "venv")
    (packages,) = folder.glob("venv/lib/*/site-packages")
    (packages / "start.pth").write_text(pth)
    return folder / "venv/bin/python3"


@pytest.mark.parametrize(
    ("pth", "cause"),
    [
        ("import os; os.environ['SET_AT_START'] = '1'", "sets variables"),
        ("import os; os.write(1, b' ')", "prints"),
        ("import os; os.open('/dev/null', 0)", "keeps a file open"),
        ("import _thread, signal; _thread.start_new_thread(signal.pause, ())", "starts threads"),
        ("import sys; sys.ballast = b'x' * (70 << 20)", "more than 64 MB"),
    ],
)
def test_an_interpreter_that_cannot_be_forked_starts_cold_and_says_why(folder, pth, cause):
    with Once(python=make_venv(folder, pth)) as worker:
        assert start_of(worker.ask(script("print({})"))) == "cold"
        assert cause in worker.await_log("Python starts cold")
        assert start_of(worker.ask(script("print({})"))) == "cold"


@pytest.mark.skipif(not IS_ROOT, reason="without root, a parent has no privilege on the host")
def test_an_installation_that_others_can_change_gets_no_privilege(folder):
    python = make_venv(folder)
    with Once(python=python) as worker:
        worker.warm_up()
    os.chown(next(folder.rglob("start.pth")), 65534, 65534)
    with Once(python=python) as worker:
        assert {start_of(worker.ask(script("print({})"))) for _ in range(2)} == {"cold"}
        assert worker.parents() == []
    assert "others than root may be able to change" in worker.log and "start.pth" in worker.log


CONTAINED = {
    "idle": ("", {}),
    "memory": ("held = b'x' * (200 << 20)", {"memory_mb": 32}),
    "processes": (
        """
        import os
        made = 0
        try:
            while made < 200:
                os.fork() or os.read(os.pipe()[0], 1)
                made += 1
        except BlockingIOError:
            print(made)
        """,
        {"max_processes": 5},
    ),
    "cpu": (
        """
        import time
        start = time.monotonic()
        end = time.process_time() + 0.1
        while time.process_time() < end: pass
        print(time.monotonic() - start)
        """,
        {"cpu_cores": 0.2},
    ),
    "stray": (
        f"""
        import os
        if os.fork() == 0:
            os.setsid()
            os.execvp("tail", ["tail", "-f", "/dev/null"])
        os.spawnlp(os.P_WAIT, "{GATE}", "{GATE}", "600")
        """,
        {},
    ),
    "leaves": (
        """
        import os, _socket
        print([place for place in ("/", "/usr", "/tmp", "/dev/shm", ".") if os.access(place, 2)])
        for place in ("/tmp", "/dev/shm", "."):
            open(f"{place}/left", "x").close()
        print(os.listdir("/proc/self/fd"), {"root", "home", "run"} & set(os.listdir("/")) or "")
        print("hunter2" in open("/proc/self/environ").read(), _socket.if_nameindex())
        """,
        {},
    ),
}
# Emulation is too slow for the sanitizers, and the other legs run the same code under them.
LEG_NAMES = ["v1", "v1-rootless", "sidecar", "rlimits"]
LEG_NAMES += [] if is_sanitized() else ["v2"]


@pytest.fixture(scope="module")
def workbench():
    path = scratch_folder()
    for name, (source, limits) in CONTAINED.items():
        write_probe(path / "units", name, source, resource_limits=limits)
    yield path
    shutil.rmtree(path)


@pytest.fixture(scope="module", params=LEG_NAMES)
def leg(request, workbench):
    kind = LEGS[request.param]
    with kind(request.getfixturevalue("guest" if kind.in_guest else "local")) as leg:
        leg.open(workbench / "units")
        until(lambda: start_of(leg.ask("idle")) == "warm", "a warm start")
        yield leg


def ask_warm(leg, probe):
    result = leg.ask(probe)
    assert start_of(result) == "warm", result
    return result


def test_memory_processes_and_cpu_are_limited(leg):
    memory = ask_warm(leg, "memory")
    assert ask_warm(leg, "processes")["stdout"] == "4\n"
    if leg.enforced_by != "cgroup":
        assert memory["status"] == "failed" and "MemoryError" in memory["stderr"]
        return
    assert verdict(memory) == ("failed", "out_of_memory")
    assert 24 * MIB < memory["usage"]["peak_memory_bytes"] < 34 * MIB
    cpu = ask_warm(leg, "cpu")
    assert cpu["usage"]["cpu_ms"] >= 100
    assert float(cpu["stdout"]) > 0.2


def test_a_run_is_in_its_inits_namespaces_and_leaves_no_stray(leg):
    (gate,) = leg.hold("stray")
    (stray,) = until(
        lambda: [pid for pid, name in leg.processes().items() if name == "tail"], "the stray"
    )
    script_pid = leg.shell(f"cut -d ' ' -f 4 /proc/{gate}/stat")
    init = leg.shell(f"cut -d ' ' -f 4 /proc/{script_pid}/stat")
    assert leg.shell(f"grep NSpid /proc/{init}/status").split()[-1] == "1"
    if IS_ROOT or leg.in_guest:
        ours, inits = (leg.shell(f"readlink /proc/{pid}/ns/*") for pid in (script_pid, init))
        assert [name.partition(":")[0] for name in set(lines(ours)) - set(lines(inits))] == (
            ["cgroup"] if leg.enforced_by == "cgroup" else []
        )
    status = lines(leg.shell(f"cat /proc/{script_pid}/status"))
    held = {line.split()[1] for line in status if line.startswith("Cap")}
    assert held == {"0" * 16} and "NoNewPrivs:\t1" in status
    leg.open_gates([gate])
    result = leg.receive()
    assert (result["status"], start_of(result)) == ("succeeded", "warm")
    assert leg.shell(f"test -e /proc/{stray} || echo gone") == "gone"


def test_a_run_has_only_what_is_its_own_and_leaks_nothing(leg):
    before = leg.census()
    for _ in range(2 if leg.in_guest else 10):
        assert lines(ask_warm(leg, "leaves")["stdout"]) == [
            "['/tmp', '/dev/shm', '.']",
            "['0', '1', '2', '3'] ",  # The last is the listing's own.
            "False [(1, 'lo')]",
        ]
    assert leg.census() == before
