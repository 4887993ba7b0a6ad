"""A sandbox that plans join, on each backend. Most tests speak for the worker, and aim only at
their own servers. tests/worker/executor/joins_test.c goes deeper on the native backend."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import tempfile

import pytest
from engines import IMAGE, docker, podman  # noqa: F401
from harness import BIN, PATIENCE, descendants, is_alive, until
from machines import is_sanitized
from network import SECOND, SERVER, network  # noqa: F401
from test_docker import engine, named, worker  # noqa: F401
from test_network import message, port_of
from test_sandbox import needs_root
from test_sidecar import ask, site  # noqa: F401

# As in worker/sandbox/protocol.h.
READY, CONNECT, OPEN, SPAWN, SIGNAL, CLOSE, EXITED, CLOSED, DENY, JOIN = *range(8), 10, 12
COMMAND, SNAPSHOT = 0, 7
SLEEPERS = "grep -hsxz '90[0-9]' /proc/[0-9]*/cmdline | tr '\\0' '\\n' | sort"


def say(link, *fields, fds=()):
    socket.send_fds(link, [message(2, *fields)], fds)


def hear(link, kind):
    _, heard, *fields = link.recv(4096).decode().split("\0")
    assert int(heard) == kind, fields
    return fields


def hand_over(link, kind):
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        say(link, kind, fds=[theirs.fileno()])
    ours.settimeout(PATIENCE)
    return ours


class Plan:
    """Joins the sandbox, and runs steps one after another."""

    def __init__(self, holder):
        self.link = hand_over(holder, JOIN)

    def start(self, *argv, kind=COMMAND, timeout_ms=60_000):
        self.printed, theirs = os.pipe()
        fields = kind, len(argv), *argv, 1, "PATH=/usr/bin", "/workspace", timeout_ms, *[0] * 6
        with tempfile.TemporaryFile() as nothing:
            say(self.link, SPAWN, *fields, fds=[nothing.fileno(), theirs, theirs])
        os.close(theirs)

    def end(self):
        """Gives the exit code, the signal, whether it timed out, and all that it printed."""
        with open(self.printed, errors="replace") as printed:
            text = printed.read()
        return (*map(int, hear(self.link, EXITED)[:3]), text)

    def shell(self, script, **options):
        self.start("bash", "-c", script, **options)
        return self.end()

    def output(self, script):
        code, _, _, text = self.shell(script)
        assert code == 0, text
        return text.split()


@pytest.fixture(params=["native", "docker"] if is_sanitized() else ["native", "docker", "podman"])
def kept(request, network, folder):  # noqa: F811
    """Gives the holder's socket, the engine if there is one, and the process above the sandbox."""
    its_engine = None if request.param == "native" else request.getfixturevalue(request.param)
    (folder / "trees").mkdir()
    flags = ["launcher", "--strictness=permissive"]
    container = ""
    if its_engine:
        flags = ["docker", f"--docker-url={its_engine.url}", f"--allow-image={IMAGE}"]
        container = json.dumps({"options": {"image": IMAGE}, "tenant": "t"})
    argv = ["sh", "-c", 'exec "$@" 3<&0', "sh", BIN / "runfleet-worker", *flags, "--grant-network"]
    control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    command = [*network.worker.enter, *argv, folder / "trees"]
    with subprocess.Popen(command, stdin=theirs) as backend, control, theirs:
        hear(control, READY)
        with hand_over(control, CONNECT) as holder:
            limits = 128 << 20, 16 << 20, 1000000, 50
            say(holder, OPEN, "", *limits, 1, 0, 0, 0, 0, 0, container, "t", 0, 1, 0)
            hear(holder, READY)
            top = (its_engine.process if its_engine else backend).pid
            yield holder, its_engine, top
            family = named(descendants(top), "sleep")
    assert not any(map(is_alive, family))
    assert not its_engine or its_engine.containers() == []


def test_processes_stay_and_are_frozen_ended_and_denied_as_they_should(kept, network):  # noqa: F811
    holder, _, _ = kept
    port = port_of(network.host.listen(socket.SOCK_STREAM, ""))
    reach = f"for to in {SERVER} {SECOND}; do (: </dev/tcp/$to/{port}) 2>/dev/null; echo $?; done"
    first, second = Plan(holder), Plan(holder)
    with first.link, second.link:
        first.output(
            "setsid sleep 901 & head -c 2M /dev/zero >m; "
            "(until test -e /tmp/go; do sleep 0.01; done; seq 200000 && touch /tmp/printed) & "
            "for ((i = 1000000; ; i++)); do printf =$i 1<>a; printf =$i 1<>z; done & "
            "until test -s z && grep -qsxz 901 /proc/*/cmdline; do :; done"
        )
        second.start("bash", "-c", "(setsid sleep 902 &); touch /tmp/up; sleep 903")
        first.output("touch /tmp/go; until test -e /tmp/printed -a -e /tmp/up; do sleep 0.01; done")
        for _ in range(3):
            first.start("9000000", kind=SNAPSHOT)
            code, _, _, files = first.end()
            early, late = map(int, re.findall(r"=(\d{7})", files))
            assert code == 0 and early - late in (0, 1)

        say(second.link, SIGNAL, int(signal.SIGKILL))
        assert second.end() == (-1, 9, 0, "")
        assert second.shell("(setsid sleep 904 &); sleep 905", timeout_ms=200) == (-1, 9, 1, "")
        assert first.output(SLEEPERS) == ["901"]
        say(second.link, CLOSE)
        assert hear(second.link, CLOSED)[0] == "none"

        assert first.output(reach) == ["0", "0"]
        say(holder, DENY, 1, SECOND)
        until(lambda: first.output(reach) == ["0", "1"], "the denial")


def test_the_holder_hears_when_the_sandbox_dies(kept):
    holder, its_engine, top = kept
    plan = Plan(holder)
    with plan.link:
        plan.output("sleep 901 &")
        say(plan.link, CLOSE)
        hear(plan.link, CLOSED)
    if its_engine:
        with contextlib.suppress(AssertionError):  # The helper may be quicker to finish that.
            its_engine.call("DELETE", f"/containers/{its_engine.containers()[0]['Id']}?force=1")
    else:
        os.kill(*named(descendants(top), "slirp4netns"), signal.SIGKILL)
    code, cause = hear(holder, CLOSED)[:2]
    assert code == "internal_error"
    assert ("container has ended" if its_engine else "lost its network") in cause


def check_that_a_server_stays(process):
    def run(script, **fields):
        request = {"exec": {"shell": script}, "workspace": "w", "keep_alive_seconds": 60}
        return ask(process, request | fields)

    first = run(
        "mkfifo ~/asks ~/answers; "
        "while read -r n <~/asks; do echo $n >>log; echo got $n >~/answers; done &"
    )
    late = run("sleep 600", limits={"timeout_seconds": 0.2})
    second = run("echo 7 >~/asks; cat ~/answers")
    assert (first["status"], first["sandbox"]["reused"]) == ("succeeded", False)
    assert (late["reason"], late["sandbox"]["reused"]) == ("timeout", True)
    assert (second["stdout"], second["sandbox"]["reused"]) == ("got 7\n", True)
    assert (second["workspace"]["changed"], second["workspace"]["bytes"]) == (True, 2)
    process.stdin.close()
    assert process.wait(PATIENCE) == 0


def test_a_server_stays_in_a_container(engine):  # noqa: F811
    with worker(engine) as process:
        check_that_a_server_stays(process)


@needs_root
def test_a_server_stays_in_a_sidecars_sandbox(site):  # noqa: F811
    site.start()
    check_that_a_server_stays(site.start_worker())
