"""Which backend a run gets under each strictness, and what its result says of that. Runs on the
local backend touch only their own folders."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from harness import (
    BIN,
    IS_ROOT,
    ROOT,
    as_line,
    descendants,
    has_cgroups,
    is_alive,
    lines,
    once,
    rows,
    run,
    until,
    verdict,
    write_unit,
)
from test_sandbox import Host, needs_root

TRUE = {"exec": {"argv": ["true"]}}
INLINE = {"inline": {"source": "print('{}')"}}
REFUSED = ("rejected", "isolation_unavailable")
# As Docker's default profile does, it answers unshare() with EPERM.
WITHOUT_UNSHARE = """
import ctypes, os, sys
seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
context = ctypes.c_void_p(seccomp.seccomp_init(0x7FFF0000))
unshare = seccomp.seccomp_syscall_resolve_name(b"unshare")
assert seccomp.seccomp_rule_add(context, 0x50001, unshare, 0) == seccomp.seccomp_load(context) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""


def local(*requests, strictness="standard", flags=()):
    chosen = ["--backend=local", f"--strictness={strictness}", "--allow=exec,inline"]
    return once(*requests, flags=[*chosen, *flags])


@pytest.fixture
def hampered(folder):
    """An ordinary user on a host that forbids user namespaces."""
    host = Host(folder, rootless=IS_ROOT)
    host.argv = [sys.executable, "-c", WITHOUT_UNSHARE, *host.argv]
    return host


@pytest.mark.skipif(not (IS_ROOT and has_cgroups()), reason="strict takes root and a cgroup")
@pytest.mark.parametrize("backend", ["native", "auto"])
@pytest.mark.parametrize("strictness", ["permissive", "standard", "strict"])
def test_a_host_that_can_isolate_does_so_whatever_is_accepted(backend, strictness):
    flags = ["--allow=exec", f"--backend={backend}", f"--strictness={strictness}"]
    sandbox = once(TRUE, flags=flags)["sandbox"]
    assert (sandbox["backend"], sandbox["enforced_by"]) == ("native", "cgroup")
    assert sandbox["isolation"] == ["namespaces", "seccomp", "own_user"]


@needs_root
def test_without_root_a_result_claims_no_user_of_its_own(folder):
    sandbox = Host(folder, rootless=True).ask(TRUE)["sandbox"]
    assert (sandbox["enforced_by"], sandbox["isolation"]) == ("rlimits", ["namespaces", "seccomp"])


@needs_root
@pytest.mark.parametrize("backend", ["native", "local"])
def test_a_root_that_could_not_end_a_run_starts_none(backend):
    worker = (BIN / "runfleet-worker", "once", "--allow=exec", f"--backend={backend}")
    (result,) = rows(run("setpriv", "--bounding-set=-kill", *worker, stdin=as_line(TRUE)).stdout)
    assert verdict(result) == REFUSED and "CAP_KILL" in result["message"]


@needs_root
def test_auto_falls_back_where_only_the_native_backend_lacks_a_capability():
    worker = (BIN / "runfleet-worker", "once", "--allow=exec", "--backend=auto")
    hampered = ("setpriv", "--bounding-set=-net_admin", *worker, "--strictness=permissive")
    (result,) = rows(run(*hampered, stdin=as_line(TRUE)).stdout)
    assert (result["status"], result["sandbox"]["backend"]) == ("succeeded", "local")


def test_a_local_result_claims_only_the_timeout():
    result = local({"exec": {"shell": "id -u"}, "limits": {"timeout_seconds": 30}})
    sandbox = result["sandbox"]
    assert int(result["stdout"]) != 0
    assert (sandbox["backend"], sandbox["enforced_by"]) == ("local", "none")
    assert sandbox["limits"] == {"timeout_seconds": 30, "network_access": True}
    assert sandbox["isolation"] == (["own_user"] if IS_ROOT else [])


@pytest.mark.parametrize(
    "limit",
    [
        *({name: 2} for name in ("memory_mb", "cpu_cores", "max_processes", "disk_mb")),
        *({"network_access": wanted} for wanted in (False, True)),
    ],
    ids=str,
)
def test_a_stated_limit_requires_hard_isolation(limit):
    request, grant = {**TRUE, "limits": limit}, ["--allow-network=exec"]
    refused = local(request, flags=grant)
    assert verdict(refused) == REFUSED and "--strictness permissive" in refused["message"]
    sandbox = local(request, strictness="permissive", flags=grant)["sandbox"]
    assert sandbox["limits"] == {"timeout_seconds": 300, "network_access": True}


def test_a_units_own_limits_and_mounts_count_too(folder):
    mounts = [{"source": str(folder), "target": "/mnt/data"}]
    write_unit(folder, "plain", "echo {}")
    write_unit(folder, "memory", "echo {}", resource_limits={"memory_mb": 64})
    write_unit(folder, "offline", "echo {}", resource_limits={"network_access": False})
    write_unit(folder, "mounts", "echo {}", extras={"mounts": mounts})
    requests = [{"unit": name} for name in ("memory", "offline", "mounts", "plain")]
    results = local(*requests, flags=[f"--units={folder}", f"--allow-mount={folder}"])
    assert [verdict(result) for result in results] == [*[REFUSED] * 3, ("succeeded", None)]


def test_strict_never_runs_locally():
    result = local(TRUE, strictness="strict", flags=["--allow-untrusted-local"])
    assert verdict(result) == REFUSED and "--backend native" in result["message"]


def test_inline_code_runs_locally_only_with_the_second_switch():
    refused = local(INLINE, strictness="permissive")
    assert verdict(refused) == REFUSED and "--allow-untrusted-local" in refused["message"]
    assert local(INLINE, flags=["--allow-untrusted-local"])["output"] == {}


@needs_root
@pytest.mark.parametrize("backend", ["local", "native"])
def test_a_workspace_that_is_copied_keeps_what_only_its_owner_may_read(folder, backend):
    """Owners cannot be mapped on a ramfs, so there the native backend copies too."""
    scripts = "mkdir -m 700 d; echo a >d/f; chmod 600 d/f", "stat -c %a d d/f; cat d/f; rm -r d"
    requests = [as_line({"exec": {"shell": each}, "workspace": "w"}) + "\n" for each in scripts]
    on_ramfs = ("unshare", "--mount", "sh", "-ec", 'mount -t ramfs ramfs "$0"; exec "$@"', folder)
    flags = (f"--backend={backend}", f"--state-dir={folder}/state", "--allow=exec", "--slots=1")
    done = run(*on_ramfs, BIN / "runfleet-worker", "once", *flags, stdin="".join(requests))
    first, second = rows(done.stdout)
    assert (first["message"], second["message"], second["stdout"]) == (None, None, "700\n600\na\n")


def test_a_local_run_has_private_folders_that_go_with_it(folder):
    script = (
        'cat data >>"$ZEROTH_INPUT_FILE.copy"; echo changed >data; touch "$TMPDIR/file"; '
        'printf \'{"places": ["%s", "%s"], "data": "%s"}\' "$PWD" "$HOME" '
        '"$(cat "$ZEROTH_INPUT_FILE.copy")" >"$ZEROTH_OUTPUT_FILE"'
    )
    modes = {"input_mode": "input_file_json", "output_mode": "output_file_json"}
    write_unit(folder, "u", script, {"data": "first"}, **modes)
    for result in local({"unit": "u"}, {"unit": "u"}, flags=[f"--units={folder}", "--slots=1"]):
        assert result["output"]["data"] == "first"
        for place in result["output"]["places"]:
            assert not Path(place).parents[1].exists()


@pytest.mark.parametrize("mode", ["native", "project"])
def test_python_functions_and_builds_run_locally(folder, mode):
    subprocess.run(["cp", "-r", ROOT / "ops/examples" / mode, folder], check=True)
    manifest = (folder / mode / "unit.yaml").read_text()
    unit_id = next(line.split()[1] for line in lines(manifest) if line.startswith("unit_id:"))
    request = {"unit": unit_id, "input": {"text": "two words"}}
    flags = [f"--units={folder}", "--allow-untrusted-local"]
    result = local(request, strictness="permissive", flags=flags)
    assert result["status"] == "succeeded", result
    assert result["output"] == once(request, flags=flags)["output"]


@pytest.mark.parametrize(("rest", "status"), [("", "succeeded"), ("sleep 600", "timed_out")])
def test_nothing_survives_a_local_run(rest, status):
    script = f"echo $(setsid sh -c 'sleep 600 >/dev/null & echo $!'); {rest}"
    result = local({"exec": {"shell": script}, "limits": {"timeout_seconds": 2 if rest else 60}})
    assert result["status"] == status
    assert not is_alive(int(result["stdout"]))


@pytest.mark.parametrize("victim", ["worker", "launcher"])
def test_local_runs_die_with_the_worker_or_the_launcher(folder, victim):
    argv = [BIN / "runfleet-worker", "once", "--backend=local", "--allow=exec"]
    with subprocess.Popen([*argv, f"--state-dir={folder}/state"], stdin=subprocess.PIPE) as worker:
        request = as_line({"exec": {"shell": "setsid sleep 600 & wait"}})
        os.write(worker.stdin.fileno(), f"{request}\n".encode())
        until(lambda: len(descendants(worker.pid)) == 5, "launcher, keeper, init, sh and sleep")
        family = descendants(worker.pid)
        os.kill(worker.pid if victim == "worker" else family[0], 9)
        assert worker.wait(30) != 0
    until(lambda: not any(map(is_alive, family)), "every process to end")


def test_a_service_starts_on_the_local_backend_and_warns(fleet):
    worker = fleet.start("--backend=local", "--allow=exec")
    assert fleet.ask(TRUE)["sandbox"]["backend"] == "local"
    assert "isolates nothing" in worker.log()
    assert fleet.audit("finished")


def test_a_forbidden_user_namespace_is_explained(hampered):
    result = hampered.ask(TRUE)
    assert verdict(result) == REFUSED
    assert "Docker's default profile" in result["message"]
    assert "seccomp=unconfined" in result["message"]


def test_auto_falls_back_to_local_only_if_permissive_and_says_so(hampered):
    def ask(strictness, *requests):
        return hampered.ask(*requests, flags=["--backend=auto", f"--strictness={strictness}"])

    command, inline = ask("permissive", TRUE, INLINE)
    assert (command["status"], command["sandbox"]["backend"]) == ("succeeded", "local")
    assert verdict(inline) == verdict(ask("standard", TRUE)) == REFUSED
    assert verdict(ask("strict", TRUE)) == REFUSED
