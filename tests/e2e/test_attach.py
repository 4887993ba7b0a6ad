"""`runfleet logs`, `attach` and `workspace shell`, also on a real terminal."""

import contextlib
import fcntl
import os
import pty
import re
import select
import shutil
import signal
import subprocess
import termios
import uuid

import pytest
from conftest import scratch_folder
from harness import BIN, PATIENCE, Fleet, rows, until
from test_cli import on_terminal

LEAVING_KEY = "\x1d"


@pytest.fixture(scope="module")
def served(stack):
    members = Fleet(stack, scratch_folder())
    members.start("--allow=exec")
    yield members
    members.close()
    shutil.rmtree(members.folder)


def start(fleet, *command, flags=()):
    return rows(fleet.cli("exec", "--detach", *flags, "--", *command).stdout)[0]["run_id"]


def await_output(fleet, run_id, text):
    until(lambda: text in fleet.cli("logs", run_id, check=False).stdout, repr(text))


class Terminal:
    """A command whose controlling terminal we hold the other end of."""

    def __init__(self, fleet, *arguments):
        self.ours, self.theirs = pty.openpty()
        self.resize(30, 100)
        self.modes = termios.tcgetattr(self.theirs)
        self.screen = ""
        self.process = subprocess.Popen(
            [BIN / "runfleet", *arguments],
            env={**fleet.env, "TERM": "xterm"},
            stdin=self.theirs,
            stdout=self.theirs,
            stderr=self.theirs,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    def resize(self, lines, columns):
        termios.tcsetwinsize(self.ours, (lines, columns))

    def type(self, text):
        os.write(self.ours, text.encode())

    def expect(self, pattern):
        while not (found := re.search(pattern, self.screen)):
            assert select.select([self.ours], [], [], PATIENCE)[0], (pattern, self.screen)
            self.screen += os.read(self.ours, 4096).decode(errors="replace")
        self.screen = self.screen[found.end() :]
        return found

    def is_restored(self):
        return termios.tcgetattr(self.theirs) == self.modes

    def status(self):
        status = self.process.wait(PATIENCE)
        assert self.is_restored()
        return status

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.ours)
        os.close(self.theirs)


def terminal(fleet, *arguments):
    return contextlib.closing(Terminal(fleet, *arguments))


def test_a_python_prompt_is_driven_through_attach(served):
    run_id = start(served, "python3", "-q", flags=["--terminal", "--env=PYTHON_BASIC_REPL=1"])
    with terminal(served, "attach", run_id) as first:
        first.expect(">>> ")
        assert not first.is_restored()
        first.type("import os, time; x = 6 * 7\r")
        first.expect(">>> ")
        for size in ((30, 100), (41, 123)):
            first.resize(*size)
            wait = f"while os.get_terminal_size()[::-1] != {size}: time.sleep(0.01)"
            first.type(f"exec({wait!r}); print('re' + 'sized')\r")
            first.expect(r"(?s)resized.*>>> ")  # A resize alone draws the prompt again.
        first.type("print('a' + 'sleep'); time.sleep(99)\r")
        first.expect("asleep")
        first.type("\x03")
        first.expect(r"(?s)KeyboardInterrupt.*>>> ")
        first.type(LEAVING_KEY)
        offset = first.expect(r"--offset (\d+)\s")[1]
        assert first.status() == 0

    with terminal(served, "attach", run_id, f"--offset={offset}") as second:
        until(lambda: not second.is_restored(), "raw mode")
        second.type("print(x)\r")
        assert "asleep" not in second.expect(r"(?s).*\b42\r\n")[0]
        second.type("exit(5)\r")
        assert second.status() == 5
    assert served.result(run_id)["exit_code"] == 5


def test_a_shell_works_on_the_workspace_and_saves_it(served):
    name = uuid.uuid4().hex
    with terminal(served, "workspace", "shell", name) as shell:
        until(lambda: not shell.is_restored(), "raw mode")
        shell.type("stty size >size; echo $TERM-$((1 + 1))\r")
        shell.expect("xterm-2")
        shell.type("exit 3\r")
        assert shell.status() == 3
    assert served.cli("workspace", "get", name, "size", "-").stdout == "30 100\n"
    assert served.cli("workspace", "shell", name, stdin="cat size\n").stdout == "30 100\n"


def test_a_signal_restores_the_terminal_and_leaves_the_run(served):
    run_id = start(served, "cat", flags=["-t"])
    with terminal(served, "attach", run_id) as session:
        until(lambda: not session.is_restored(), "raw mode")
        session.process.terminate()
        assert session.status() == 128 + signal.SIGTERM
    assert "still here" in served.cli("attach", run_id, stdin="still here\n").stdout


def test_logs_follow_a_run_and_read_from_an_offset(served):
    script = "echo one; read word; echo $word >&2; read word; printf 'thr\\377e'; exit 4"
    run_id = start(served, "sh", "-c", script)
    argv = [BIN / "runfleet", "logs", "-f", run_id]
    with subprocess.Popen(argv, env=served.env, stdout=-1, stderr=-1, bufsize=0) as following:
        assert following.stdout.readline() == b"one\n"
        assert served.cli("logs", run_id).stdout == "one\n"
        served.cli("attach", run_id, "--detach", stdin="two\n")
        assert following.stderr.readline() == b"two\n"
        done = served.cli("attach", run_id, "--offset=6", check=False)
        assert (done.returncode, done.stdout, done.stderr) == (4, "thr\udcffe", "o\n")
        assert following.communicate() == (b"thr\xffe", b"")
    assert following.returncode == 0

    events = rows(served.cli("logs", run_id, "--json").stdout)
    assert [(event["event"], event["next_offset"]) for event in events] == [
        ("start", 0),
        ("stdout", 4),
        ("stderr", 8),
        ("stdout", 13),
        ("end", 13),
    ]
    assert (events[3]["base64"], events[4]["verdict"]["exit_code"]) == ("dGhy/2U=", 4)
    assert served.cli("logs", "-f", run_id, "--offset=999").stdout == ""
    assert "has ended" in served.cli("attach", run_id, "--detach", check=False).stderr


def test_dropped_bytes_are_counted(served):
    run_id = start(served, "head", "-c", "3000000", "/dev/zero")
    served.result(run_id)
    done = served.cli("logs", "-f", run_id)
    dropped = sum(map(int, re.findall(r"(\d+) bytes were dropped", done.stderr)))
    assert dropped > 0 and dropped + len(done.stdout) == 3000000


def test_output_cannot_steer_a_terminal_that_it_was_not_given(served):
    command = ["printf", "\x1b]0;title\x07é\tend\n"]
    run_id = start(served, *command)
    for arguments in (["logs", "-f", run_id], ["exec", "--", *command]):
        screen = on_terminal(*arguments, env=served.env)
        assert "é\tend\r\n" in screen and "\x1b" not in screen and "\x07" not in screen


@pytest.mark.parametrize(("trap", "status"), [("exit 9", 9), ("", 128 + signal.SIGKILL)])
def test_terminate_gives_a_grace_and_then_kills(served, trap, status):
    run_id = start(served, "sh", "-c", f"trap '{trap}' TERM; echo ready; sleep 99 & wait")
    await_output(served, run_id, "ready")
    grace = f"--grace-seconds={PATIENCE if trap else 1}"
    assert served.cli("attach", run_id, "--terminate", grace, check=False).returncode == status


def test_ctrl_c_ends_a_run_that_has_no_terminal(served):
    run_id = start(served, "sh", "-c", "echo ready; exec sleep 99")
    with terminal(served, "attach", run_id) as session:
        session.expect("ready")
        session.type("\x03")
        assert session.status() == 128 + signal.SIGTERM


def test_a_run_without_live_output_is_explained(served):
    done = served.cli("logs", "nobody", check=False)
    assert done.returncode == 1 and "did not ask for `live`" in done.stderr
    assert served.cli("attach", "nobody", "--wait-seconds=1", check=False).returncode == 1
    [sent] = rows(served.cli("submit", "missing", "--live").stdout)
    done = served.cli("attach", sent["run_id"], check=False)
    assert done.returncode == 125 and "unit_not_found" in done.stderr


def test_a_dead_worker_is_noticed(fleet):
    worker = fleet.start("--allow=exec")
    run_id = start(fleet, "sh", "-c", "echo ready; exec cat", flags=["-t"])
    with terminal(fleet, "attach", run_id) as session:
        session.expect("ready")
        worker.kill()
        state = fleet.stack.redis("KEYS", f"{fleet.name}:live:*:" + "?" * 64)
        fleet.stack.redis("HINCRBY", state, "beat_at", -10_000)
        session.expect("may have died.*--offset 7")
        assert session.status() == 3
    assert "may have died" in fleet.cli("logs", run_id).stderr
