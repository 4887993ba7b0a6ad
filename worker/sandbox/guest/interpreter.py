"""Runs a script in an interpreter that stays in the sandbox, and so keeps its variables.

Each call is a process of this program. It starts the interpreter if there is none, lends it its
three streams, and exits as the script did. If a call is killed, as at its timeout, the kernel kills
the interpreter too, whatever that is doing."""

from __future__ import annotations

import contextlib
import fcntl
import importlib
import io
import json
import linecache
import os
import select
import signal
import site
import socket
import sys
import traceback
import types
from array import array
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

SOCKET = "/tmp/.runfleet-python.socket"
LOCK = "/tmp/.runfleet-python.lock"
STREAMS = [0, 1, 2]
F_SETSIG = 10
RESTARTED = "[the Python interpreter had ended, so the variables of earlier calls are gone]"


class Interpreter:
    def __init__(self) -> None:
        self.main = types.ModuleType("__main__")
        self.calls = 0
        self.sockets: list[socket.socket] = []
        self.given = dict(os.environ)
        self.folder = ""
        self.stamps: dict[str, tuple[int, int] | None] = {}
        self.own_module = sys.modules["__main__"]  # Python may empty a module that nobody holds.
        sys.modules["__main__"] = self.main
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        """Notes a module's file as `import` finds it, since the same call may go on to edit it."""
        spec = PathFinder.find_spec(name, path, target)
        if spec and spec.origin and is_workspace_code(spec.origin):
            self.stamps[spec.origin] = stamp_of(spec.origin)
        return spec

    def enter(self, call: dict[str, Any]) -> None:
        """What a script has set itself lasts, unless the call sets it to something new."""
        variables = call["variables"]
        for name in self.given.keys() - variables.keys():
            os.environ.pop(name, None)
        os.environ.update(variables.items() - self.given.items())
        self.given = variables
        with contextlib.suppress(ValueError):
            sys.path.remove(self.folder)
        self.folder = call["folder"]
        sys.path.insert(0, self.folder)
        os.chdir(self.folder)
        installed = site.getusersitepackages()  # An earlier call may have run `pip install`.
        if installed not in sys.path and os.path.isdir(installed):
            sys.path.insert(1, installed)
            site.addsitedir(installed)
        sys.argv = [call["script"]]
        vars(self.main)["__file__"] = call["script"]
        sys.stdin = open(0, closefd=False)  # noqa: SIM115
        sys.stdout = unbuffered(1, "strict")
        sys.stderr = unbuffered(2, "backslashreplace")

    def forget_changed_modules(self) -> None:
        """After an edit in the workspace, `import` must not give the old code."""
        importlib.invalidate_caches()
        if all(stamp_of(path) == stamp for path, stamp in self.stamps.items()):
            return
        for name in workspace_modules():
            del sys.modules[name]
        self.stamps.clear()
        linecache.checkcache()

    def execute(self, script: str) -> int:
        self.calls += 1
        name = f"<call {self.calls}>"
        with open(script, "rb") as file:
            source = file.read()
        lines = source.decode(errors="replace").splitlines(keepends=True)
        linecache.cache[name] = (len(source), None, lines, name)
        try:
            exec(compile(source, name, "exec", dont_inherit=True), vars(self.main))
        except SystemExit as stop:
            if stop.code is None or isinstance(stop.code, int):
                return (stop.code or 0) & 0xFF
            print(stop.code, file=sys.stderr)
            return 1
        except BaseException as error:
            trace = error.__traceback__
            traceback.print_exception(type(error), error, trace.tb_next if trace else None)
            return 1
        return 0

    def flush(self) -> None:
        """A script that ends would have flushed the files that it had left open."""
        for value in [*vars(self.main).values(), sys.stdout, sys.stderr]:
            with contextlib.suppress(Exception):
                if isinstance(value, io.IOBase):
                    value.flush()

    def answer(self, connection: socket.socket) -> None:
        fds = array("i")
        _, extras, _, _ = connection.recvmsg(1, socket.CMSG_SPACE(len(STREAMS) * fds.itemsize))
        for _, _, data in extras:
            fds.frombytes(data)
        with connection.makefile("rb") as lines:
            line = lines.readline()
        for stream, fd in enumerate(fds):
            os.dup2(fd, stream)
            os.close(fd)
        if not line.endswith(b"\n"):
            return

        call = json.loads(line)
        pid = os.getpid()
        die_with(connection)
        self.sockets[1:] = [connection]
        self.enter(call)
        self.forget_changed_modules()
        status = self.execute(call["script"])
        self.flush()
        if os.getpid() != pid:
            os._exit(status)
        loaded = workspace_modules().values()
        self.stamps = {path: self.stamps.get(path) or stamp_of(path) for path in loaded}
        let_go_of_streams()
        fcntl.fcntl(connection, fcntl.F_SETFL, 0)
        connection.send(bytes([status]))

    def close_sockets(self) -> None:
        """A child that kept them open would hide the interpreter's death."""
        for each in self.sockets:
            each.close()

    def serve(self, listener: socket.socket) -> None:
        self.sockets = [listener]
        os.register_at_fork(after_in_child=self.close_sockets)
        while True:
            let_go_of_streams()
            connection, _ = listener.accept()
            with connection, contextlib.suppress(ConnectionError):
                self.answer(connection)


def let_go_of_streams() -> None:
    null = os.open(os.devnull, os.O_RDWR)
    for stream in STREAMS:
        os.dup2(null, stream)
    if null not in STREAMS:
        os.close(null)


def unbuffered(fd: int, errors: str) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.FileIO(fd, "w", closefd=False), errors=errors, write_through=True)


def stamp_of(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


def is_workspace_code(path: str) -> bool:
    """Installed packages are left alone, as many load only once."""
    return path.startswith("/workspace/") and "-packages/" not in path


def workspace_modules() -> dict[str, str]:
    """By name, with their files."""
    found = {}
    for name, module in list(sys.modules.items()):
        path = vars(module).get("__file__") if type(module) is types.ModuleType else None
        if isinstance(path, str) and is_workspace_code(path):
            found[name] = path
    return found


def die_with(connection: socket.socket) -> None:
    """The call sends nothing more, so the next event on its connection is its end."""
    fcntl.fcntl(connection, F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(connection, fcntl.F_SETOWN, -os.getpgrp())
    fcntl.fcntl(connection, fcntl.F_SETFL, os.O_ASYNC)
    events = select.poll()
    events.register(connection, select.POLLIN)
    if events.poll(0):
        os.killpg(0, signal.SIGKILL)


def start_interpreter(lock: int) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(SOCKET)
        print(RESTARTED, file=sys.stderr)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(SOCKET)
        listener.listen()
        if os.fork() != 0:
            return
        try:
            os.setsid()
            os.close(lock)
            Interpreter().serve(listener)
        finally:
            os._exit(1)


def stay_for_writers() -> None:
    """A step's later output is read only while the step has a process left, and what the script has
    started belongs to the interpreter. So a child stays for as long as anything can print here."""
    events = select.poll()
    pipes = [os.open(f"/proc/self/fd/{stream}", os.O_RDONLY | os.O_NONBLOCK) for stream in (1, 2)]
    for pipe in pipes:
        events.register(pipe, select.POLLHUP)
    let_go_of_streams()
    if len(events.poll(0)) == len(pipes) or os.fork() != 0:
        return
    while pipes:
        for pipe, _ in events.poll():
            events.unregister(pipe)
            pipes.remove(pipe)


def main() -> int:
    lock = os.open(LOCK, os.O_CREAT | os.O_RDWR, 0o600)
    fcntl.flock(lock, fcntl.LOCK_EX)
    connection = socket.socket(socket.AF_UNIX)
    if connection.connect_ex(SOCKET) != 0:
        connection.close()
        start_interpreter(lock)
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(SOCKET)

    call = {"script": sys.argv[1], "folder": os.getcwd(), "variables": dict(os.environ)}
    status = b""
    with contextlib.suppress(ConnectionError):
        connection.sendmsg([b"\0"], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array("i", STREAMS))])
        connection.sendall(json.dumps(call).encode() + b"\n")
        status = connection.recv(1)
    if not status:
        print("[the Python interpreter has crashed, or was killed]", file=sys.stderr)
    connection.close()
    os.close(lock)
    with contextlib.suppress(OSError):  # The script has run, even if no process can be started.
        stay_for_writers()
    return status[0] if status else 1


if __name__ == "__main__":
    sys.exit(main())
