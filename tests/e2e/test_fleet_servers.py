"""Runs are kept from servers that the worker learns of after its start. All that they aim at is a
server of the test's, in its namespaces."""

import contextlib
import json
import select
import socket
import socketserver
import subprocess

from engines import docker  # noqa: F401
from harness import BIN, PATIENCE, as_line, host_flags, run, until, write_files, write_unit
from network import SERVER, WebServer, network  # noqa: F401
from test_network import TCP, is_readable, output, port_of

# A connected datagram socket sends nothing, so it can ask for a route again and again.
UNIT = """
import json, socket, sys, time
def is_denied(address):
    try: socket.socket(type=socket.SOCK_DGRAM).connect((address, port))
    except PermissionError: return True
    return False
def await_denial(*addresses):
    while not all(map(is_denied, addresses)): time.sleep(0.05)
given = json.load(sys.stdin)
port = given["port"]
exec(given["source"])
"""


def add_addresses(network, count):  # noqa: F811
    addresses = [f"198.51.100.{10 + number}" for number in range(count)]
    network.host.shell("; ".join(f"ip address add {each} dev eth0" for each in addresses))
    return addresses


def add_unit(units):
    fields = {"resource_limits": {"network_access": True}, "output_mode": "text_stdout"}
    write_unit(units, "u", ["python3", "-c", UNIT], **fields)


def python(source, listener, **fields):
    given = {"source": source, "port": port_of(listener)}
    return {"unit": "u", "input": given, "limits": {"timeout_seconds": PATIENCE}, **fields}


def accept(listener):
    assert is_readable(listener, PATIENCE)
    return listener.accept()[0]


def test_a_name_that_moves_is_denied_to_running_and_later_runs(network, docker, folder):  # noqa: F811
    """On the native backend, through a sidecar, and in a container."""
    old, new = add_addresses(network, 2)
    network.names["redis.test"] = old
    add_unit(folder / "units")
    (folder / "state").mkdir()
    common = [f"--state-dir={folder}/state", f"--launcher-socket={folder}/socket"]
    network.worker.spawn(
        BIN / "runfleet-worker", "sidecar", *host_flags(), *common, "--grant-network"
    )
    until((folder / "socket").exists, "the sidecar")

    listener = network.host.listen(TCP, "")
    running = f"""
connection = socket.create_connection(({new!r}, port))
await_denial({new!r})
connection.send(b"too late")
print(is_denied({old!r}), is_denied({SERVER!r}))
"""
    later = f"print(is_denied({old!r}), is_denied({new!r}), is_denied({SERVER!r}))"
    requests = "".join(as_line(python(each, listener)) + "\n" for each in (running, later))
    flags = [f"--units={folder}/units", "--allow-network=u", "--redis-url=redis://redis.test"]
    with contextlib.ExitStack() as stack:
        workers, connections = [], []
        for backend in ([], common, docker.flags()):
            argv = [BIN / "runfleet-worker", "once", *host_flags(), *flags, "--slots=1", *backend]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            workers.append(network.worker.spawn(*argv, **pipes))
            print(requests, end="", file=workers[-1].stdin, flush=True)
            connections.append(stack.enter_context(accept(listener)))
        network.names["redis.test"] = new
        for worker, connection in zip(workers, connections, strict=True):
            results = worker.communicate(timeout=PATIENCE)[0].splitlines()
            assert [output(json.loads(each)) for each in results] == [
                "True False",
                "True True False",
            ]
            assert connection.recv(99) == b""


def relay_kafka(network, broker, advertised):  # noqa: F811
    """The real broker on every address of the test host. In its answers, the first of `advertised`
    stands in for its own address, which is as long."""
    host, port = broker.split(":")

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection((host, port)) as inner, contextlib.suppress(OSError):
                while self.pass_one(inner):
                    pass

        def pass_one(self, inner):
            source = select.select([inner, self.request], [], [])[0][0]
            size = source.recv(4, socket.MSG_WAITALL)
            message = size and size + source.recv(int.from_bytes(size), socket.MSG_WAITALL)
            if source is inner:
                self.request.sendall(message.replace(host.encode(), advertised[0].encode()))
            else:
                inner.sendall(message)
            return message

    network.host.start(WebServer, ("", int(port)), Relay)
    return port


class Redis:
    """A server or a Sentinel on one address of the test host."""

    def __init__(self, network, address, *settings, flags=()):  # noqa: F811
        self.folder = network.folder / address
        usual = [f"bind {address}", f"bind-source-addr {address}", "port 6379", "protected-mode no"]
        usual += [f"dir {self.folder}", f"unixsocket {self.folder}/socket", "logfile log"]
        write_files(self.folder, {"conf": "\n".join([*usual, *settings, ""])})
        network.host.spawn("redis-server", self.folder / "conf", *flags)
        until(lambda: self("PING") == "PONG", "Redis")

    def __call__(self, *words):
        return run("redis-cli", "-s", self.folder / "socket", *words, check=False).stdout.strip()


def test_brokers_replicas_sentinels_and_a_new_master_are_denied_as_they_come(network, fleet):  # noqa: F811
    addresses = add_addresses(network, 11)
    bootstrap, broker, sentinel, master, replica, cache, cache_replica, *coming = addresses
    new_broker, new_sentinel, new_master, new_replica = coming
    network.names.update({"kaf1.test": broker, "kaf2.test": new_broker})
    advertised = ["kaf1.test"]
    port = relay_kafka(network, fleet.env["RUNFLEET_BROKERS"], advertised)
    eager = ["repl-diskless-sync-delay 0", "appendonly yes", "appendfsync always"]
    first = Redis(network, master, *eager)
    Redis(network, replica, f"replicaof {master} 6379", *eager)
    discreet = Redis(network, cache, "user default on nopass ~* &* +@all -info", *eager)
    Redis(network, cache_replica, f"replicaof {cache} 6379", *eager)
    until(lambda: replica in first("ROLE") and cache_replica in discreet("ROLE"), "the replicas")
    guide = Redis(network, sentinel, f"sentinel monitor main {master} 6379 2", flags=["--sentinel"])

    add_unit(fleet.units)
    enter = " ".join(network.worker.enter)
    write_files(fleet.folder, {"inside": f'#!/bin/sh\nexec {enter} {fleet.program} "$@"\n'})
    fleet.program = fleet.folder / "inside"
    listener = network.host.listen(TCP, SERVER)
    source = f"""
print(*map(is_denied, {addresses!r}))
socket.create_connection(({SERVER!r}, port))
await_denial(*{coming!r})
print(is_denied({SERVER!r}))
"""
    fleet.send(python(source, listener, run_id="watches"))
    url = f"redis+sentinel://{sentinel}:6379/main"
    flags = [f"--redis-url={url}", f"--cache-redis-url=redis://{cache}", "--allow-network=u"]
    fleet.start(f"--brokers={bootstrap}:{port}", *flags)
    accept(listener).close()

    # A failover by hand, as one of Sentinel's own would wait for its next look at the replicas.
    second = Redis(network, new_master, f"replicaof {master} 6379", *eager)
    until(lambda: "master_link_status:up" in second("INFO", "replication"), "the copy")
    second("REPLICAOF", "NO", "ONE")
    guide("SENTINEL", "REMOVE", "main")
    guide("SENTINEL", "MONITOR", "main", new_master, 6379, 2)
    Redis(network, new_replica, f"replicaof {new_master} 6379", *eager)
    Redis(network, new_sentinel, f"sentinel monitor main {new_master} 6379 2", flags=["--sentinel"])
    advertised[0] = "kaf2.test"
    at_first, at_last = output(fleet.result("watches")).split("\n")
    assert (at_first.split(), at_last) == (["True"] * 7 + ["False"] * 4, "False")
    fleet.stop_workers()
