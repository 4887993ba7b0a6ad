"""Redis as it comes: snapshots now and then, and no log. So it can go back in time."""

import contextlib
import itertools
import shutil
import subprocess

import pytest
from harness import dead_address, run, until
from secured_kafka import free_ports

numbers = itertools.count()


class Server:
    def __init__(self, folder, port=None):
        self.folder = folder / f"redis{next(numbers)}"
        self.folder.mkdir()
        self.port = port or free_ports(1)[0]
        self.process = None
        self.start()

    def start(self):
        argv = ["redis-server", "--bind", "127.0.0.1", "--port", self.port, "--dir", self.folder]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(list(map(str, argv)), stdout=log, stderr=log)
        until(lambda: self("PING", check=False) == "PONG", "Redis")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __call__(self, *words, **options):
        return run("redis-cli", "-p", self.port, *words, **options).stdout.strip()

    def await_replica(self):
        script = "SET mark 1\nWAIT 1 200\n"
        until(lambda: self(stdin=script).split()[-1] == "1", "the replica")


class PlainRedis:
    """One address, as a managed service has, behind which servers come and go."""

    def __init__(self, folder):
        self.folder = folder
        self.primary = Server(folder)
        self.replica = None
        self.url = f"redis://127.0.0.1:{self.primary.port}"

    def __call__(self, *words, **options):
        return self.primary(*words, **options)

    def close(self):
        for server in filter(None, (self.primary, self.replica)):
            server.kill()

    def add_replica(self):
        self.replica = Server(self.folder)
        self.primary("CONFIG", "SET", "repl-diskless-sync-delay", "0")
        self.replica("REPLICAOF", "127.0.0.1", self.primary.port)
        self.primary.await_replica()

    @contextlib.contextmanager
    def crashing(self):
        """What happens within is lost in a crash, as it comes after the last snapshot."""
        self.primary("SAVE")
        yield
        self.primary.kill()
        self.primary.start()

    @contextlib.contextmanager
    def restoring(self):
        """Likewise, but Redis is stopped in good order, and given a backup."""
        self.primary("SAVE")
        backup = shutil.copy(self.primary.folder / "dump.rdb", self.folder / "backup.rdb")
        yield
        self.primary.process.terminate()
        self.primary.process.wait()
        shutil.copy(backup, self.primary.folder / "dump.rdb")
        self.primary.start()

    @contextlib.contextmanager
    def failing_over(self):
        """Likewise, but the replica hears nothing of it, and then takes over."""
        if not self.replica:
            self.add_replica()
        self.primary.await_replica()
        with dead_address() as nowhere:
            self.replica("REPLICAOF", *nowhere.split(":"))
            yield
            self.replica("REPLICAOF", "NO", "ONE")
        self.primary.kill()
        assert self.replica("CONFIG", "SET", "port", self.primary.port) == "OK"
        self.replica.port = self.primary.port
        self.primary, self.replica = self.replica, None

    @contextlib.contextmanager
    def emptying(self):
        yield
        self.primary("FLUSHALL")

    @contextlib.contextmanager
    def overwriting(self):
        """The server keeps running, and is given its old keys back in one step."""
        copy = (
            "for _, k in ipairs(redis.call('KEYS', '*')) do redis.call('COPY', k, k, 'DB', %d) end"
        )
        self.primary("EVAL", copy % 1, 0)
        yield
        self.primary("SWAPDB", 0, 1)


@pytest.fixture
def redis(fleet):
    """The fleet's, in place of the stack's."""
    with contextlib.closing(PlainRedis(fleet.folder)) as server:
        fleet.env["RUNFLEET_REDIS_URL"] = server.url
        yield server
        fleet.stop_workers()
