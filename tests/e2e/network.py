"""A network with no way out: the worker's host and a test host, in namespaces joined by veth.

    from network import network                     # the fixture; it skips where it cannot be had

    url = network.serve(folder)                     # over HTTP, on the test host
    result = network.once(request, flags=["--allow-network=u", …], env={…})

The test host's DNS knows `network.names`, which start as NAMES. Servers listen only inside these
namespaces, and end with the test.
"""

import contextlib
import ctypes
import functools
import http.server
import os
import shutil
import socket
import socketserver
import struct
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import BIN, IS_ROOT, as_line, checked, host_flags, lines, run

WORKER = "192.0.2.1"
SERVER = "192.0.2.2"
# More addresses of the test host.
SECOND, THIRD, LINK_LOCAL = "198.51.100.2", "203.0.113.2", "169.254.10.2"
NAMES = {"server.test": SERVER, "second.test": SECOND, "third.test": THIRD}
CLONE_NEWNET = 0x40000000
libc = ctypes.CDLL(None, use_errno=True)


class Machine:
    """Network and mount namespaces, which last as long as their holder's standard input."""

    def __init__(self, cleanup):
        argv = ["unshare", "--net", "--mount", "sh", "-c", "echo; exec cat"]
        holder = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        cleanup.enter_context(holder)
        if not holder.stdout.readline():
            pytest.skip("this host makes no network namespaces")
        self.cleanup = cleanup
        self.pid = holder.pid
        self.enter = ["nsenter", f"--target={self.pid}", "--net", "--mount"]
        self.shell("ip link set lo up")

    def shell(self, script):
        return run(*self.enter, "sh", "-ec", script).stdout

    def call(self, function, *arguments):
        """Calls it on a thread in the network namespace, where the sockets that it makes stay."""

        def inside():
            with open(f"/proc/{self.pid}/ns/net") as namespace:
                assert libc.setns(namespace.fileno(), CLONE_NEWNET) == 0
            return function(*arguments)

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(inside).result()

    def listen(self, kind, address, port=0):
        """A socket that is bound, and listens if it is a stream."""
        bound = self.cleanup.enter_context(self.call(socket.socket, socket.AF_INET, kind))
        bound.bind((address, port))
        if kind == socket.SOCK_STREAM:
            bound.listen()
        return bound

    def spawn(self, *argv, **options):
        """A process that is killed at the end of the test."""
        process = self.cleanup.enter_context(subprocess.Popen([*self.enter, *argv], **options))
        self.cleanup.callback(process.kill)
        return process

    def start(self, kind, address, handler):
        server = self.cleanup.enter_context(self.call(kind, address, handler))
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        self.cleanup.callback(server.shutdown)
        return server


class NameHandler(socketserver.BaseRequestHandler):
    def handle(self):
        query, channel = self.request
        labels, end = [], 12
        while size := query[end]:
            labels.append(query[end + 1 : end + 1 + size].decode())
            end += 1 + size
        address = self.server.names.get(".".join(labels))
        answers = bool(address) and query[end + 1 : end + 3] == b"\0\1"
        reply = query[:2] + struct.pack(">5H", 0x8180 if address else 0x8183, 1, answers, 0, 0)
        reply += query[12 : end + 5]
        if answers:
            reply += struct.pack(">3HIH", 0xC00C, 1, 1, 60, 4) + socket.inet_aton(address)
        channel.sendto(reply, self.client_address)


class WebServer(socketserver.ThreadingTCPServer):
    """Unlike http.server's, it does not look its own name up."""

    daemon_threads = True


class Network:
    def __init__(self, folder, cleanup):
        self.folder = folder
        self.names = dict(NAMES)
        self.worker = Machine(cleanup)
        self.host = Machine(cleanup)
        self.worker.shell(
            f"ip link add eth0 type veth peer name eth0 netns {self.host.pid}; "
            f"ip address add {WORKER}/24 dev eth0; ip link set eth0 up; "
            f"ip route add default via {SERVER}"
        )
        self.host.shell(
            f"ip address add {SERVER}/24 dev eth0; ip link set eth0 up; "
            f"for each in {SECOND} {THIRD} {LINK_LOCAL}; do ip address add $each dev eth0; done"
        )
        self.use_name_server(self.host, SERVER)

    def use_name_server(self, machine, address):
        machine.start(socketserver.UDPServer, (address, 53), NameHandler).names = self.names
        self.replace("/etc/resolv.conf", f"nameserver {address}\nsearch test\n")

    def replace(self, path, text):
        """Gives a file other content, as the worker sees it."""
        copy = self.folder / path.replace("/", "_")
        copy.write_text(text)
        copy.chmod(0o755)
        self.worker.shell(f"mount --bind {copy} {path}")

    def serve(self, folder, tls=None):
        """Serves a folder on every address of the test host, and gives its URL."""
        handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
        server = self.host.start(WebServer, ("", 0), handler)
        if tls:
            server.get_request = lambda: accept_tls(server.socket, tls)
        return f"{'https' if tls else 'http'}://server.test:{server.server_address[1]}"

    def command(self, flags=()):
        return [*self.worker.enter, BIN / "runfleet-worker", "once", *host_flags(), *flags]

    def once(self, *requests, flags=(), **options):
        """As harness.once(), on the worker's host."""
        done = run(*self.command(flags), stdin="\n".join(map(as_line, requests)), **options)
        results = [checked("result", line) for line in lines(done.stdout)]
        assert len(results) == len(requests)
        return results if len(requests) > 1 else results[0]


def accept_tls(listener, context):
    connection, peer = listener.accept()
    return context.wrap_socket(connection, server_side=True), peer


@pytest.fixture
def network(folder):
    if not IS_ROOT:
        pytest.skip("only root makes the test's network namespaces")
    if not os.path.exists("/dev/net/tun"):
        pytest.skip("this host has no /dev/net/tun")
    for program in ("ip", "slirp4netns"):
        if not shutil.which(program):
            pytest.skip(f"{program} is missing; run ops/setup test")
    with contextlib.ExitStack() as cleanup:
        yield Network(folder, cleanup)
