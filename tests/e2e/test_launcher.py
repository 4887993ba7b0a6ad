"""The launcher's program, which the worker carries inside itself: how little root loads, that
nobody can change the program, and which hosts let it start."""

import fcntl
import os
import re
import subprocess
from pathlib import Path

import pytest
from harness import as_line, descendants, run, until
from machines import is_sanitized
from test_sandbox import Host, needs_root
from test_sidecar import TRUE, ask, site  # noqa: F401

SHARED_OBJECTS_MAX = 5
NOEXEC = Path("/proc/sys/vm/memfd_noexec")


def shared_objects(pid):
    return set(re.findall(r"[^/\n]+\.so[.0-9]*$", Path(f"/proc/{pid}/maps").read_text(), re.M))


def name_of(pid):
    return Path(f"/proc/{pid}/comm").read_text().strip()


def is_root(pid):
    return "0" in re.search(r"Uid:(.*)", Path(f"/proc/{pid}/status").read_text())[1].split()


@pytest.fixture(params=["worker", "sidecar"])
def as_root(request, site):  # noqa: F811
    """All processes that are root while a run is under way. The settings name an allow-list that
    needs decoding and parsing, and a sidecar's also a user to look up."""
    (site.folder / "allowlist").write_text(f"roots: [{{path: {site.data}}}]", encoding="utf-16")
    (site.folder / "config").write_text("mount-allowlist: allowlist")
    config = f"--config={site.folder}/config"
    if request.param == "sidecar":
        tops = [site.start(config, peer="nobody").pid]
    else:
        (site.folder / "own").mkdir()
        site.argv, site.options, tops = [*Host(site.folder / "own", False).argv, config], {}, []
    worker = site.start_worker()
    site.stack.callback(worker.kill)
    assert ask(worker, TRUE)["status"] == "succeeded"
    print(as_line({"exec": {"argv": ["sleep", "600"]}}), file=worker.stdin, flush=True)
    tops.append(worker.pid)

    def everybody():
        return [pid for top in tops for pid in (top, *descendants(top))]

    until(lambda: "sleep" in map(name_of, everybody()), "the run to start")
    found = list(filter(is_root, everybody()))
    # The launcher, a keeper and the run's init, besides any sidecar.
    assert list(map(name_of, found)) == ["runfleet-launch"] * (3 + (request.param == "sidecar"))
    return found


@needs_root
@pytest.mark.skipif(is_sanitized(), reason="a sanitized launcher links every library of the worker")
def test_root_maps_few_shared_objects(as_root):
    for pid in as_root:
        mapped = shared_objects(pid)
        assert "libc.so.6" in mapped and len(mapped) <= SHARED_OBJECTS_MAX, mapped
        assert not re.search(
            "rdkafka|curl|xml|ssl|crypto|archive|icu|yaml|json|nss", " ".join(mapped)
        ), mapped


@needs_root
def test_root_runs_a_sealed_program(as_root):
    wanted = fcntl.F_SEAL_SEAL | fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_WRITE
    for pid in as_root:
        with open(f"/proc/{pid}/exe", "rb") as program:
            assert fcntl.fcntl(program, fcntl.F_GET_SEALS) & wanted == wanted


def test_a_sidecar_shows_the_command_line_that_was_typed(site):  # noqa: F811
    """Its settings are read once, so they may come from a pipe, and no variable stays with it."""
    reading, writing = os.pipe()
    os.write(writing, f"allow-mount: [{site.data}]".encode())
    os.close(writing)
    variables = {"RUNFLEET_LOG_FORMAT": "json", "RUNFLEET_REDIS": "redis://:hunter2@localhost"}
    sidecar = site.start("--config", "/dev/stdin", stdin=reading, env=variables)
    os.close(reading)
    shown = Path(f"/proc/{sidecar.pid}/cmdline").read_text().split("\0")[:-1]
    assert shown == list(map(str, sidecar.args))
    assert "hunter2" not in Path(f"/proc/{sidecar.pid}/environ").read_text()
    assert site.log.read_text().startswith("{")
    assert site.with_mount("true", site.data)["status"] == "succeeded"


def test_a_sidecar_names_a_user_that_does_not_exist(site):  # noqa: F811
    done = run(*site.sidecar_argv, "--allow-peer=no-such-user", check=False)
    assert done.returncode == 2 and 'there is no user "no-such-user"' in done.stderr


@needs_root
@pytest.mark.skipif(not NOEXEC.exists(), reason="vm.memfd_noexec came with Linux 6.3")
@pytest.mark.parametrize("level, code, said", [(1, 0, '"succeeded"'), (2, 2, "vm.memfd_noexec")])
def test_a_host_that_restricts_programs_in_memory(folder, level, code, said):
    """Each PID namespace has its own value of that setting, so the host's stays as it is."""
    apart = ["unshare", "--pid", "--fork", "--mount-proc", "sh", "-ec"]
    argv = [*apart, f'echo {level} >{NOEXEC}; "$@"', "sh", *Host(folder, False).argv]
    done = subprocess.run(argv, input=as_line(TRUE), capture_output=True, text=True, check=False)
    assert done.returncode == code and said in done.stdout + done.stderr, done.stderr
