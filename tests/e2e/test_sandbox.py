"""What a run can and cannot do, on the real kernel: as the user who runs the tests and, if that is
root, as an ordinary user too. Runs reach only for files and servers that the test made. What all
backends must hold is in test_containment.py."""

import errno
import json
import os
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from harness import (
    BIN,
    IS_ROOT,
    as_line,
    checked,
    descendants,
    host_flags,
    is_alive,
    lines,
    run,
    until,
    verdict,
    write_unit,
)

NOBODY = 65534
needs_root = pytest.mark.skipif(not IS_ROOT, reason="only root gives runs their own user ids")


class Host:
    """Runs `once` with a single slot, so that each run follows the last in the same one."""

    def __init__(self, folder, rootless):
        self.folder = folder
        self.units = folder / "units"
        self.data = folder / "data"
        self.owner = NOBODY if IS_ROOT else os.geteuid()
        self.argv = [BIN / "runfleet-worker", "once", *host_flags()]
        self.options = {}
        self.units.mkdir()
        self.data.mkdir()
        os.chown(self.data, self.owner, -1)
        if rootless:
            os.chown(folder, NOBODY, NOBODY)
            os.chown(self.data, NOBODY, NOBODY)
            self.argv = [shutil.copy(self.argv[0], folder), "once", "--strictness=permissive"]
            self.options = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
        self.argv += [f"--units={self.units}", f"--state-dir={folder}/state", "--slots=1"]
        self.argv += ["--allow=exec,inline"]

    def ask(self, *requests, flags=()):
        text = "\n".join(map(as_line, requests))
        done = run(*self.argv, *flags, stdin=text, **self.options)
        results = [checked("result", line) for line in lines(done.stdout)]
        return results if len(requests) > 1 else results[0]

    def shell(self, script, **limits):
        return self.ask({"exec": {"shell": script}, "limits": limits})

    def python(self, source, **limits):
        return self.ask({"exec": {"argv": ["python3", "-c", source]}, "limits": limits})

    def with_mount(self, script, grant, source=None, **mount):
        mounts = [{"source": str(source or self.data), "target": "/mnt/data", **mount}]
        write_unit(self.units, "u", script, extras={"mounts": mounts}, output_mode="text_stdout")
        return self.ask({"unit": "u"}, flags=[f"--allow-mount={grant}"])


@pytest.fixture(params=["as-started", "rootless"])
def host(request, folder):
    if request.param == "rootless" and not IS_ROOT:
        pytest.skip("the tests themselves run as an ordinary user")
    return Host(folder, request.param == "rootless")


def test_a_run_has_no_privilege_and_inherits_nothing(host, monkeypatch):
    monkeypatch.setenv("WORKER_SECRET", "hunter2")
    status, environment = host.ask(
        {"exec": {"argv": ["cat", "/proc/self/status"]}}, {"exec": {"argv": ["env"]}}
    )
    fields = dict(line.split(":\t", 1) for line in lines(status["stdout"]))
    for name in ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb", "SigBlk", "SigIgn"):
        assert int(fields[name], 16) == 0, name
    assert (fields["NoNewPrivs"], fields["Seccomp"]) == ("1", "2")
    assert "0" not in fields["Uid"].split() + fields["Gid"].split() + fields["Groups"].split()
    assert {line.split("=")[0] for line in lines(environment["stdout"])} == {
        *("PATH", "HOME", "TMPDIR", "LANG", "PYTHONUNBUFFERED"),
        *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "GOMAXPROCS"),
        *("RUNFLEET_RUN_ID", "RUNFLEET_ATTEMPT", "RUNFLEET_OPERATION_KEY"),
        *("WORKSPACE_DIR", "SKILLS_DIR", "WORK_DIR", "OUTPUT_DIR", "RUN_DIR"),
    }


def test_a_run_has_its_own_host_name_and_a_read_only_root_and_can_reopen_its_pipes(host):
    result = host.shell(
        "echo /proc/[0-9]*; hostname; grep -c ' / tmpfs ro,' /proc/mounts >/dev/stdout"
    )
    assert lines(result["stdout"]) == ["/proc/2", "runfleet", "1"]


def test_the_filter_takes_away_namespaces_and_unlisted_calls(host):
    source = """
import ctypes, json, os, socket
libc = ctypes.CDLL(None, use_errno=True)
def failure(result): return ctypes.get_errno() if result < 0 else 0
def raised(call):
    try: call()
    except OSError as error: return error.errno
open("file", "w").close()
print(json.dumps([
    failure(libc.unshare(0)), failure(libc.umount2(b"/tmp", 0)), failure(libc.ptrace(0, 0, 0, 0)),
    raised(lambda: socket.socket(socket.AF_PACKET, socket.SOCK_RAW)),
    raised(lambda: os.chmod("file", 0o4755)), raised(lambda: os.chmod("file", 0o755))]))
"""
    assert json.loads(host.python(source)["stdout"]) == [*[errno.ENOSYS] * 4, errno.EPERM, None]


def test_a_run_has_only_its_own_loopback_and_the_next_gets_the_same_port(host):
    with socket.create_server(("127.0.0.1", 0)) as ours:
        source = f"""
import socket
address = {ours.getsockname()}
print(socket.socket().connect_ex(address), [name for _, name in socket.if_nameindex()].count("lo"))
server = socket.socket(); server.bind(address); server.listen()
client = socket.create_connection(address); server.accept()[0].close(); client.recv(1)
"""
        request = {"exec": {"argv": ["python3", "-c", source]}}
        for result in host.ask(request, request):
            assert (result["stdout"], result["stderr"]) == (f"{errno.ECONNREFUSED} 1\n", "")


def test_signalling_everything_harms_only_the_run(host):
    first, second = host.ask(
        {"exec": {"shell": "kill -9 1; kill -9 0"}}, {"exec": {"argv": ["true"]}}
    )
    assert (first["reason"], first["signal"]) == ("killed_by_signal", 9)
    assert second["status"] == "succeeded"


def test_a_timeout_kills_the_whole_run_and_keeps_its_streams(host):
    script = "trap '' TERM; echo out; echo err >&2; setsid sleep 600 & sleep 600"
    result = host.shell(script, timeout_seconds=1)
    assert verdict(result) == ("timed_out", "timeout")
    assert (result["stdout"], result["stderr"]) == ("out\n", "err\n")


def test_output_without_an_end_is_capped_until_the_timeout(host):
    result = host.shell(f"yes {'x' * 999}", timeout_seconds=1)
    assert verdict(result) == ("timed_out", "timeout")
    assert result["stdout"].startswith("xxx") and len(result["stdout"]) <= 1 << 20


def test_a_units_files_can_be_changed_but_for_its_read_only_paths(host):
    script = "echo b >>free/a; mv free moved; cat moved/a; touch fixed/a"
    files = {"free/a": "a\n", "fixed/a": ""}
    extras = {"read_only_paths": ["fixed"]}
    write_unit(host.units, "u", script, files, extras, output_mode="text_stdout")
    result = host.ask({"unit": "u"})
    assert result["stdout"] == "a\nb\n"
    assert "Read-only file system" in result["stderr"]


def test_a_writable_mount_keeps_its_owner_and_makes_the_run_guarded(host):
    result = host.with_mount("echo hi >/mnt/data/new", f"{host.data}:rw", writable=True)
    assert (host.data / "new").read_text() == "hi\n"
    assert (host.data / "new").stat().st_uid == host.owner
    assert result["receipt"]["state"] == "completed"


def test_a_mount_goes_no_further_than_its_grant(host):
    (host.data / "file").write_text("text")
    (host.data / "link").symlink_to(host.units)
    result = host.with_mount("cat /mnt/data/file; touch /mnt/data/new", f"{host.data}:rw")
    assert result["stdout"] == "text" and "Read-only" in result["stderr"]
    assert host.with_mount("cat /mnt/data", host.data, host.data / "file")["stdout"] == "text"

    for refused in (
        host.with_mount("true", host.data, writable=True),
        host.with_mount("true", host.data, host.data / "link"),
        host.with_mount("true", str(host.data)[:-1]),
    ):
        assert verdict(refused) == ("rejected", "mount_not_allowed")


def test_a_mount_point_is_gone_for_the_next_run(host):
    host.with_mount("true", host.data)
    _, after = host.ask(
        {"unit": "u"}, {"exec": {"shell": "test -e /mnt"}}, flags=[f"--allow-mount={host.data}"]
    )
    assert after["exit_code"] == 1


@needs_root
def test_the_files_that_a_run_left_in_the_cache_count_towards_no_later_run(folder):
    host = Host(folder, rootless=False)
    mounts = [{"source": str(host.data), "target": "/mnt/data", "writable": True}]
    fields = {"extras": {"mounts": mounts}, "output_mode": "text_stdout"}
    write_unit(host.units, "u", "head -c 20M /dev/zero >/mnt/data/big", **fields)
    first, second = host.ask(
        {"unit": "u"}, {"exec": {"argv": ["true"]}}, flags=[f"--allow-mount={host.data}:rw"]
    )
    assert second["usage"]["peak_memory_bytes"] < 10 << 20 < first["usage"]["peak_memory_bytes"]


def test_the_locale_is_the_hosts_and_cannot_be_changed(host):
    script = "locale -k LC_CTYPE LC_COLLATE LC_TIME; locale -a | sort -u; echo žluť | wc -m"
    outside = run("sh", "-c", script, env={"LANG": "C.UTF-8", "PATH": "/usr/bin:/bin"}).stdout
    assert host.shell(script)["stdout"] == outside and outside.endswith("\n5\n")
    assert "Read-only" in host.shell("touch /usr/lib/locale/new")["stderr"]


@needs_root
def test_the_locale_loads_from_one_file(folder):
    if Path("/usr/lib/locale/locale-archive").exists() or not shutil.which("localedef"):
        pytest.skip("this host has a locale archive of its own, or no means to make one")
    maps = Host(folder, rootless=False).shell("cat /proc/self/maps")["stdout"]
    assert {word for word in maps.split() if word.startswith("/usr/lib/locale/")} == {
        "/usr/lib/locale/locale-archive"
    }


def test_an_input_file_that_cannot_be_written_starts_nothing(host):
    files = {"zeroth-input.json/x": ""}
    write_unit(host.units, "u", "echo ran", files, input_mode="input_file_json")
    result = host.ask({"unit": "u"})
    assert (*verdict(result), result["stdout"]) == ("failed", "staging_failed", "")
    assert "cannot write zeroth-input.json" in result["message"]


def test_python_may_be_a_virtual_environment(host):
    run("/usr/bin/python3", "-m", "venv", "--without-pip", host.folder / "venv")
    source = "import json, sys; print(json.dumps({'prefix': sys.prefix}))"
    flags = [f"--python={host.folder}/venv/bin/python3"]
    result = host.ask({"inline": {"source": source}}, flags=flags)
    assert result["output"] == {"prefix": f"{host.folder}/venv"}


@needs_root
def test_without_a_cgroup_nothing_runs_unless_that_is_accepted(folder):
    host = Host(folder, rootless=True)
    result = host.ask({"exec": {"argv": ["true"]}}, flags=["--strictness=standard"])
    assert verdict(result) == ("rejected", "isolation_unavailable")
    assert "--strictness permissive" in result["message"]


@needs_root
def test_concurrent_runs_have_their_own_uids_and_the_worker_is_not_root(fleet):
    fleet.unit("who", "id -u >>/shared/starts; until [ -e /shared/all ]; do sleep 0.02; done")
    fleet.partitions = 2
    workers = [fleet.start(), fleet.start()]
    for partition in range(2):
        fleet.send({"unit": "who"}, {"unit": "who"}, partition=partition)
    assert len(set(fleet.await_starts(4))) == 4
    assert "\nUid:\t0" not in Path(f"/proc/{workers[0].process.pid}/status").read_text()


@pytest.mark.parametrize("victim", ["worker", "launcher"])
def test_runs_die_with_the_worker_or_the_launcher_and_the_next_start_tidies_up(host, victim):
    def is_sleep(pid):
        try:
            return Path(f"/proc/{pid}/comm").read_text() == "sleep\n"
        except OSError:
            return False

    with subprocess.Popen(host.argv, stdin=subprocess.PIPE, text=True, **host.options) as worker:
        print(as_line({"exec": {"argv": ["sleep", "600"]}}), file=worker.stdin, flush=True)
        until(lambda: any(map(is_sleep, descendants(worker.pid))), "the run to start")
        family = descendants(worker.pid)
        os.kill(worker.pid if victim == "worker" else family[0], 9)
        assert worker.wait(30) != 0
    until(lambda: not any(map(is_alive, family)), "every process to end")
    host.shell("true")
    assert list((host.folder / "state").iterdir()) == []
