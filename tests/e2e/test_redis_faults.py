"""A Redis that takes no writes, that answers slowly, or that repeats itself."""

# ruff: noqa: F811

import contextlib
import socket
import threading
import time

import pytest
from harness import rows, until, verdict
from plain_redis import PlainRedis, redis  # noqa: F401

CONNECTIONS_OF_THE_LOOP = 4


@contextlib.contextmanager
def read_only(redis):
    with contextlib.closing(PlainRedis(redis.folder)) as gone:
        port = gone.primary.port
    redis("REPLICAOF", "127.0.0.1", port)
    yield "READONLY"
    redis("REPLICAOF", "NO", "ONE")


@contextlib.contextmanager
def without_replicas(redis):
    redis("CONFIG", "SET", "min-replicas-to-write", "1")
    yield "NOREPLICAS"
    redis("CONFIG", "SET", "min-replicas-to-write", "0")


@contextlib.contextmanager
def unable_to_save(redis):
    (obstacle := redis.primary.folder / "dump.rdb").mkdir()
    redis("BGSAVE")
    until(lambda: "bgsave_status:err" in redis("INFO", "persistence"), "the snapshot to fail")
    yield "MISCONF"
    obstacle.rmdir()
    redis("SAVE")


@pytest.mark.parametrize("outage", [read_only, without_replicas, unable_to_save])
def test_a_finished_run_waits_while_redis_takes_no_writes(fleet, redis, outage):
    script = "echo >>/shared/starts; until [ -e /shared/all ]; do sleep 0.02; done; echo kept >file"
    request = {"exec": {"shell": script}, "workspace": "w", "mounts": fleet.mounts(), "run_id": "r"}
    fleet.unit("echo", ["cat"])
    worker = fleet.start("--allow=exec")
    fleet.send(request)
    until((fleet.shared / "starts").exists, "the start")
    with outage(redis) as code:
        fleet.open_gate()

        def refusals():
            return redis("INFO", "errorstats")

        worker.await_log(code)
        seen = refusals()
        until(lambda: refusals() != seen, "another try")
        assert fleet.ask({"unit": "echo"})["status"] == "succeeded"
    assert verdict(fleet.result("r")) == ("succeeded", None)
    assert fleet.cli("workspace", "get", "w", "file", "-").stdout == "kept\n"
    assert fleet.ask(request)["status"] == "succeeded"


@contextlib.contextmanager
def serving(port, serve):
    """Gives the port, and the list of the connections so far. Each gets a thread."""
    accepted = []

    def serve_quietly(connection):
        with contextlib.suppress(OSError), connection:
            serve(connection)

    def accept():
        with contextlib.suppress(OSError):
            while True:
                accepted.append(listener.accept()[0])
                threading.Thread(target=serve_quietly, args=accepted[-1:], daemon=True).start()

    with socket.create_server(("127.0.0.1", port)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield listener.getsockname()[1], accepted
        finally:
            for each in (listener, *accepted):
                with contextlib.suppress(OSError):
                    each.shutdown(socket.SHUT_RDWR)


def test_connections_that_hang_hold_up_no_unguarded_run(fleet, redis):
    def never_finish(connection):
        while connection.send(b"+"):
            time.sleep(0.2)

    fleet.unit("size", "wc -c | sed 's/.*/{\"bytes\": &}/'")
    fleet.start()
    redis.primary.kill()
    with serving(redis.primary.port, never_finish) as (_, accepted):
        until(lambda: len(accepted) >= CONNECTIONS_OF_THE_LOOP, "every connection to hang")
        # So large that it is decoded on another thread.
        fleet.send({"unit": "size", "run_id": "large", "input": {"text": "x" * 100_000}})
        assert fleet.result("large")["output"]["bytes"] > 100_000
    redis.primary.start()


def test_a_name_that_a_scan_gives_twice_is_listed_once(fleet, redis):
    def repeat_the_scan(client):
        """Redis reads the cursor 00 as 0, so the scan begins again."""
        end, has_repeated = b"*2\r\n$1\r\n0\r\n*", False
        with socket.create_connection(("127.0.0.1", redis.primary.port)) as server:

            def forward():
                with contextlib.suppress(OSError):
                    while data := client.recv(1 << 16):
                        server.sendall(data)

            threading.Thread(target=forward, daemon=True).start()
            while data := server.recv(1 << 16):
                if data.startswith(end) and not has_repeated:
                    data, has_repeated = b"*2\r\n$2\r\n00\r\n*" + data[len(end) :], True
                    repeats.append(client)
                client.sendall(data)

    fleet.start("--allow=exec")
    for name in "ab":
        fleet.ask({"exec": {"argv": ["true"]}, "workspace": name})
    repeats = []
    with serving(0, repeat_the_scan) as (port, _):
        for things in ("receipt", "workspace"):
            listed = fleet.cli(things, "list", f"--redis-url=redis://127.0.0.1:{port}").stdout
            assert len(rows(listed)) == 2
    assert len(repeats) == 2
