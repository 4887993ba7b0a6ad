"""The launcher as a process of its own: whom it serves, and that its own settings count. That its
sandboxes hold is a leg of test_containment.py."""

import contextlib
import os
import signal
import socket
import subprocess

import pytest
from harness import (
    BIN,
    IS_ROOT,
    PATIENCE,
    as_line,
    checked,
    descendants,
    host_flags,
    is_alive,
    run,
    until,
    verdict,
    write_unit,
)
from test_sandbox import NOBODY, Host, needs_root

TRUE = {"exec": {"argv": ["true"]}}


class Site(Host):
    """A worker without root, and the sidecars that a test starts for it."""

    def __init__(self, folder, stack):
        super().__init__(folder, rootless=IS_ROOT)
        self.stack = stack
        self.socket = folder / "socket"
        self.log = folder / "sidecar.log"
        self.argv += [f"--launcher-socket={self.socket}"]
        (folder / "state").mkdir(mode=0o700)
        os.chown(folder / "state", self.owner, -1)
        self.sidecar_argv = [self.argv[0], "sidecar", *host_flags(), self.argv[-1]]
        self.sidecar_argv += [f"--state-dir={folder}/state"]

    def start(self, *flags, peer=None, **options):
        argv = [*self.sidecar_argv, f"--allow-peer={peer or self.owner}", *flags]
        with self.log.open("w") as log:
            sidecar = self.stack.enter_context(subprocess.Popen(argv, stderr=log, **options))
        self.stack.callback(sidecar.terminate)
        until(lambda: "listening" in self.log.read_text() or sidecar.poll(), "the sidecar")
        assert sidecar.poll() is None, self.log.read_text()
        return sidecar

    def refusal(self, *flags):
        done = run(*self.argv, *flags, stdin=as_line(TRUE), check=False, **self.options)
        assert done.stdout == ""
        return done.returncode, done.stderr

    def start_worker(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        return self.stack.enter_context(subprocess.Popen(self.argv, **pipes, **self.options))


@pytest.fixture
def site(folder):
    with contextlib.ExitStack() as stack:
        place = Site(folder, stack)
        yield place
    log = place.log.read_text() if place.log.exists() else ""
    assert "Sanitizer" not in log and "runtime error" not in log, log


def ask(worker, request):
    print(as_line(request), file=worker.stdin, flush=True)
    return checked("result", worker.stdout.readline())


@needs_root
def test_workers_without_root_get_all_that_root_can_give(site):
    write_unit(site.units, "u", "cat data >/dev/stdout", {"data": '{"a": 1}'})
    site.start()
    for worker in (site.start_worker(), site.start_worker()):
        result = ask(worker, {"unit": "u"})
        assert result["output"] == {"a": 1}
        assert result["sandbox"]["isolation"] == ["namespaces", "seccomp", "own_user"]
        assert descendants(worker.pid) == []


def test_only_the_allowed_users_are_served(site):
    site.start(peer=12345)
    code, message = site.refusal()
    assert code == 2 and f"--allow-peer {site.owner}" in message
    assert f"does not serve user {site.owner}" in site.log.read_text()


@needs_root
def test_a_worker_trusts_no_sidecar_of_a_third_user(site):
    site.start("--strictness=permissive", peer="root", **site.options)
    argv = [BIN / "runfleet-worker", "once", f"--launcher-socket={site.socket}"]
    done = run(*argv, check=False)
    assert done.returncode == 2 and f"user {NOBODY} listens" in done.stderr


def test_a_relative_grant_starts_where_the_sidecar_did(site):
    site.start("--allow-mount=.", cwd=site.data)
    assert site.with_mount("true", site.data)["status"] == "succeeded"
    refused = site.with_mount("true", site.folder, site.units)
    assert verdict(refused) == ("rejected", "mount_not_allowed")


def test_mounts_and_networks_need_the_sidecars_own_grant(site):
    (site.data / "file").write_text("text")
    site.start(f"--allow-mount={site.data}")
    assert site.with_mount("cat /mnt/data/file", site.data)["stdout"] == "text"
    for refused in (
        site.with_mount("true", f"{site.data}:rw", writable=True),
        site.with_mount("true", site.folder, site.units),
    ):
        assert verdict(refused) == ("rejected", "mount_not_allowed")

    write_unit(site.units, "online", "echo {}", resource_limits={"network_access": True})
    refused = site.ask({"unit": "online"}, flags=["--allow-network=online"])
    assert verdict(refused) == ("rejected", "network_not_allowed")
    assert "--grant-network" in refused["message"]


@needs_root
def test_the_stricter_of_the_two_counts(site):
    site.start("--strictness=permissive", **site.options)
    assert site.ask(TRUE)["sandbox"]["enforced_by"] == "rlimits"
    refused = site.ask(TRUE, flags=["--strictness=standard"])
    assert verdict(refused) == ("rejected", "isolation_unavailable")

    done = run(*site.sidecar_argv, "--strictness=standard", check=False, **site.options)
    assert done.returncode != 0 and "cgroup of its own" in done.stderr


def test_settings_that_do_not_fit_are_named(site):
    code, message = site.refusal()
    assert code == 3 and "runfleet-worker sidecar" in message
    site.start()
    for flag, named in (
        (f"--state-dir={site.folder}/other", "the same folder as --state-dir"),
        ("--python=/usr/bin/true", "the same --python"),
        ("--backend=local", "only the native backend"),
        ("--deny-network=10.0.0.0/33", "is not a range"),
    ):
        code, message = site.refusal(flag)
        assert code == 2 and named in message


def test_a_store_that_became_a_link_is_not_followed(site):
    write_unit(site.units, "u", "cat data", {"data": "{}"})
    site.start()
    worker = site.start_worker()
    assert ask(worker, {"unit": "u"})["output"] == {}
    (store,) = (site.folder / "state").iterdir()
    store.rename(site.folder / "moved")
    store.symlink_to(site.folder / "moved")
    assert verdict(ask(worker, {"unit": "u"})) == ("rejected", "isolation_unavailable")


def test_after_sigterm_it_serves_its_workers_to_their_end(site):
    sidecar = site.start()
    worker = site.start_worker()
    assert ask(worker, TRUE)["status"] == "succeeded"
    sidecar.terminate()
    until(lambda: not site.socket.exists(), "the socket to go")
    assert ask(worker, TRUE)["status"] == "succeeded"
    worker.stdin.close()
    assert (worker.wait(PATIENCE), sidecar.wait(PATIENCE)) == (0, 0)
    assert list((site.folder / "state").iterdir()) == []


@pytest.mark.parametrize("victim", ["worker", "sidecar"])
def test_runs_die_with_either_and_the_socket_serves_again(site, victim):
    sidecar = site.start()
    worker = site.start_worker()
    assert ask(worker, TRUE)["status"] == "succeeded"
    print(as_line({"exec": {"argv": ["sleep", "600"]}}), file=worker.stdin, flush=True)
    until(lambda: len(descendants(sidecar.pid)) == 4, "launcher, keeper, init and sleep")
    family = descendants(sidecar.pid)
    (worker if victim == "worker" else sidecar).send_signal(signal.SIGKILL)
    assert worker.wait(PATIENCE) != 0
    until(lambda: not any(map(is_alive, family)), "every process to end")
    if victim == "sidecar":
        site.start()
    assert site.ask(TRUE)["status"] == "succeeded"


def test_a_second_sidecar_leaves_the_socket_alone(site):
    site.start()
    done = run(*site.sidecar_argv, check=False)
    assert done.returncode == 2 and "another sidecar listens" in done.stderr
    assert site.ask(TRUE)["status"] == "succeeded"


def test_a_service_drains_through_its_sidecar(fleet):
    state, path = fleet.folder / "state", fleet.folder / "socket"
    state.mkdir(mode=0o700)
    fleet.gated_unit("gated")
    argv = [fleet.program, "sidecar", *host_flags(), f"--allow-mount={fleet.shared}:rw"]
    argv += [f"--state-dir={state}", f"--launcher-socket={path}"]
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as sidecar:
        try:
            assert any("listening" in line for line in sidecar.stderr)
            worker = fleet.start(f"--launcher-socket={path}")
            fleet.send({"unit": "gated", "run_id": "a"})
            fleet.await_starts(1)
            sidecar.terminate()
            worker.process.terminate()
            fleet.open_gate()
            assert fleet.result("a")["status"] == "succeeded"
            assert (worker.process.wait(PATIENCE), sidecar.wait(PATIENCE)) == (0, 0)
        finally:
            sidecar.kill()
    assert list(state.glob("*/*")) == []


@pytest.mark.parametrize("greeting", [b"1|0|none||", b"2|0|0.0.1|none||", b"99|anything else"])
def test_a_sidecar_of_another_release_is_refused(site, greeting):
    """A greeting holds the version of the protocol and, since version 2, the release."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as other:
        other.bind(str(site.socket))
        site.socket.chmod(0o666)
        other.listen()
        other.settimeout(PATIENCE)
        options = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE, **site.options}
        with subprocess.Popen(site.argv, text=True, **options) as worker, other.accept()[0] as link:
            link.send(greeting.replace(b"|", b"\0"))
            assert worker.wait(PATIENCE) == 2
            assert "the sidecar is of another release" in worker.stderr.read()
            assert link.recv(100) == b""


def test_the_sidecars_own_allowlist_grants_and_blocks(site):
    for name in ("plain", "hidden", "token"):
        (site.data / name).write_text(name)
    allowlist = site.folder / "allowlist"
    allowlist.write_text(f"roots: [{{path: {site.data}}}]\nblocked_patterns: [hid*]")
    site.start(f"--mount-allowlist={allowlist}")
    assert site.with_mount("cat /mnt/data/*", site.data)["stdout"] == "plaintoken"
    refused = site.with_mount("true", f"{site.data}:rw", writable=True)
    assert verdict(refused) == ("rejected", "mount_not_allowed")
