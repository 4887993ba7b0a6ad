"""Commands that run beside a test, and changes to Kafka that kcat cannot make."""

import socket
import struct
import subprocess

from harness import BIN, PATIENCE, until


class Command:
    """A `runfleet` command in the background. Its output goes to files, unless a pipe is given."""

    def __init__(self, fleet, number, words, stdout=None, env=None):
        self.paths = [fleet.folder / f"command-{number}.{name}" for name in ("out", "err")]
        with self.paths[0].open("w") as out, self.paths[1].open("w") as err:
            self.process = subprocess.Popen(
                [BIN / "runfleet", *map(str, words)],
                stdin=subprocess.DEVNULL,
                stdout=stdout or out,
                stderr=err,
                env={**fleet.env, **(env or {})},
            )

    def output(self):
        return self.paths[0].read_text()

    def said(self):
        return self.paths[1].read_text()

    def await_saying(self, text):
        until(lambda: text in self.said() or self.process.poll() is not None, repr(text))
        assert text in self.said(), self.said()

    def expect(self, status):
        assert self.process.wait(PATIENCE) == status, (self.process.args, self.said())
        assert "Sanitizer" not in self.said() and "runtime error" not in self.said(), self.said()
        return self


class Commands:
    """Starts commands, and at its end kills those that still run."""

    def __init__(self, fleet):
        self.fleet = fleet
        self.started = []

    def __enter__(self):
        self.fleet.create_topics()
        return self

    def __call__(self, *words, **options):
        self.started.append(Command(self.fleet, len(self.started), words, **options))
        return self.started[-1]

    def __exit__(self, *_):
        for command in self.started:
            command.process.kill()
            command.process.wait()


def text(value):
    return struct.pack(">h", len(value)) + value.encode()


def change(stack, api_key, body):
    """One request of version 0, whose answer has a list of one item."""
    host, port = stack.env["RUNFLEET_BROKERS"].split(",")[0].split(":")
    request = struct.pack(">hhih", api_key, 0, 0, 0) + body
    with socket.create_connection((host, int(port)), PATIENCE) as broker:
        broker.sendall(struct.pack(">i", len(request)) + request)
        with broker.makefile("rb") as stream:
            return stream.read(int.from_bytes(stream.read(4)))[12:]


def set_partitions(stack, topic, count):
    body = struct.pack(">i", 1) + text(topic) + struct.pack(">iii?", count, -1, 30_000, False)
    answer = change(stack, 37, body)
    assert answer.startswith(text(topic) + bytes(2)), answer


def set_consumer_quota(stack, client_id, bytes_per_second):
    one = struct.pack(">i", 1)
    rate = text("consumer_byte_rate") + struct.pack(">d?", bytes_per_second, False)
    answer = change(stack, 49, one + one + text("client-id") + text(client_id) + one + rate + b"\0")
    assert answer.startswith(bytes(2)), answer
