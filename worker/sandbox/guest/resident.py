"""Calls a resident native unit's function for each run. docs/resident.md has the protocol, and
native.py, which lies beside this file in the sandbox, all that a fresh run does too."""

from __future__ import annotations

import contextvars
import ctypes
import importlib
import json
import os
import posix
import select
import sys
from collections.abc import Callable, Coroutine
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any

# Under a name that no unit's module has. Registered, so that pickle finds its classes.
native: Any = sys.modules.setdefault("runfleet-native", ModuleType("runfleet-native"))
SourceFileLoader(
    native.__name__, os.path.join(os.path.dirname(__file__), "runfleet-native.py")
).exec_module(native)

READY_ID = b"runfleet-has-loaded"  # As in worker/plan/python.c.
PIECE_BYTES = select.PIPE_BUF - 64  # The rest is for the piece's mark and its newline.
CALL_VARIABLES = {
    "run_id": b"RUNFLEET_RUN_ID",
    "attempt": b"RUNFLEET_ATTEMPT",
    "operation_key": b"RUNFLEET_OPERATION_KEY",
    "traceparent": b"TRACEPARENT",
    "tracestate": b"TRACESTATE",
    "tick": b"RUNFLEET_TICK",
}


class Variables:
    """Gives each run its variables, in Python and in C. os.environ would call setenv(), which
    keeps every value that it was ever given, so the process would grow with each run."""

    def __init__(self) -> None:
        self.putenv = ctypes.PyDLL(None).putenv
        self.entries: dict[bytes, bytes] = {}  # The C library points into these.
        self.rows = [(key, name, posix.environ.get(name)) for key, name in CALL_VARIABLES.items()]

    def take_from(self, call: dict[str, Any]) -> None:
        for key, name, of_the_sandbox in self.rows:
            given = call.get(key)
            value = of_the_sandbox if given is None else str(given).encode()
            if value is None:
                if posix.environ.pop(name, None) is not None:
                    os.unsetenv(name)
            elif value != posix.environ.get(name):
                entry = name + b"=" + value
                self.putenv(entry)
                self.entries[name] = entry
                posix.environ[name] = value


class Outputs:
    """The unit's standard output and error, as they were once it had loaded."""

    def __init__(self) -> None:
        self.copies = [(os.dup(fd), fd) for fd in (1, 2)]
        self.streams = [("stdout", sys.stdout, 1), ("stderr", sys.stderr, 2)]

    def settle(self) -> None:
        """Flushes what the run has printed, and reopens what it has closed."""
        for name, first, fd in self.streams:
            try:
                getattr(sys, name).flush()
            except (AttributeError, OSError, ValueError):
                is_usable = first and not getattr(first, "closed", False)
                setattr(sys, name, first if is_usable else self.reopen(fd))
        for copy, fd in self.copies:
            os.dup2(copy, fd)

    def reopen(self, fd: int) -> Any:
        os.dup2(*self.copies[fd - 1])
        errors = "backslashreplace" if fd == 2 else "surrogateescape"
        return open(fd, "w", 1, "utf-8", errors, closefd=False)


def send(fd: int, call_id: bytes, text: bytes) -> None:
    """In pieces that a pipe takes whole, so that no thread or child can print into the middle."""
    for start in range(0, len(text), PIECE_BYTES):
        end = start + PIECE_BYTES
        piece = b"\x1e%b%b%b\n" % (call_id, b"+" if end < len(text) else b".", text[start:end])
        while True:
            try:
                os.write(fd, piece)
                break
            except BlockingIOError:  # A child has made the pipe non-blocking, as Node.js does.
                select.select((), (fd,), ())


def describe(error: BaseException) -> dict[str, Any]:
    """Prints what the interpreter would as it ends, and gives the answer's other members."""
    if not isinstance(error, SystemExit):
        sys.excepthook(type(error), error, error.__traceback__)
        try:
            return {"error": f"{type(error).__name__}: {error}"[:4096]}
        except Exception:
            return {"error": type(error).__name__}
    if isinstance(error.code, int):
        return {"error": f"exit code {error.code % 256}", "exit_code": error.code % 256}
    print(error.code, file=sys.stderr)
    return {"error": str(error.code)[:4096]}


def means_success(error: BaseException) -> bool:
    code = error.code if isinstance(error, SystemExit) else 1
    return code is None or (isinstance(code, int) and code % 256 == 0)


class Resident:
    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function
        self.pid = os.getpid()
        self.variables = Variables()
        self.outputs = Outputs()
        self.loop: Any = None

    def complete(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        """On one loop, as the connections that a unit keeps belong to the loop that made them."""
        asyncio = importlib.import_module("asyncio")
        if self.loop is None or self.loop.is_closed():
            self.loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self.loop)
        return self.loop.run_until_complete(coroutine)

    def run(self, argument: Any) -> str:
        output = self.function(argument)
        if type(output) is not dict and isinstance(output, Coroutine):
            output = self.complete(output)
        text: str = native.with_any_digits(native.write, output)
        return text

    def answer(self, line: bytes, answers_fd: int) -> None:
        call = native.with_any_digits(native.decode, line.decode())
        self.variables.take_from(call)
        failure = None
        try:
            text = contextvars.copy_context().run(self.run, call["input"])
            if text.startswith(native.NOT_FINITE):
                failure = {"error": text}
        except BaseException as error:
            # These end the process, as they would a fresh run's: without an output.
            if os.getpid() != self.pid or means_success(error) or type(error) is KeyboardInterrupt:
                raise
            self.outputs.settle()
            failure = describe(error)
        if os.getpid() != self.pid:  # A forked child has returned from the function.
            sys.exit()
        self.outputs.settle()
        whole = json.dumps(failure) if failure else f'{{"output":{text}}}'
        send(answers_fd, call["id"].encode(), whole.encode())


def main() -> None:
    """Calls and answers get descriptors of their own, and the unit's standard input is empty."""
    sys.path[:0] = [os.getcwd(), "/workspace"]
    answers_fd = os.dup(1)
    with open(os.dup(0), "rb", 1 << 16) as calls:
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        resident = Resident(native.find(*sys.argv[1:]))
        resident.outputs.settle()
        send(answers_fd, READY_ID, b"{}")
        for line in calls:
            resident.answer(line, answers_fd)


if __name__ == "__main__":
    main()
