"""Real Redis servers and Sentinels that speak only TLS. Tests reach them through Unix sockets."""

import itertools
import subprocess
from urllib.parse import urlencode

from certificates import MANUAL, Certificate, private_file
from harness import run, until
from secured_kafka import free_ports

PASSWORD = "c0rrect?h0rse@stable"
ADMINISTRATOR = "only-for-the-servers"
SENTINEL_PASSWORD = "wh0-goes-there"
numbers = itertools.count()


def documented_acl(fleet_name):
    words = MANUAL.partition("user runfleet on >PASSWORD")[2].partition("```")[0]
    return words.replace("~runfleet:", f"~{fleet_name}:").split()


class Server:
    def __init__(self, site, certificate, settings, *flags):
        self.folder = site.folder / f"server{next(numbers)}"
        self.folder.mkdir()
        [self.port] = free_ports(1)
        self.address = f"127.0.0.1:{self.port}"
        self.flags = flags
        self.process = None
        common = [
            "bind 127.0.0.1",
            "port 0",
            f"tls-port {self.port}",
            f"tls-cert-file {certificate.pem}",
            f"tls-key-file {certificate.key}",
            f"tls-ca-cert-file {site.ca.pem}",
            "tls-replication yes",
            f"dir {self.folder}",
            f"unixsocket {self.folder}/socket",
            f"requirepass {ADMINISTRATOR}",
        ]
        (self.folder / "conf").write_text("\n".join([*common, *settings, ""]))
        site.servers.append(self)
        self.start()

    def start(self):
        with (self.folder / "log").open("a") as log:
            argv = ["redis-server", self.folder / "conf", *self.flags]
            self.process = subprocess.Popen(argv, stdout=log, stderr=log)
        until(lambda: self("PING", check=False) == "PONG" or self.process.poll(), "Redis")
        assert self.process.poll() is None, (self.folder / "log").read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __call__(self, *words, check=True):
        argv = ("redis-cli", "-s", self.folder / "socket", "-a", ADMINISTRATOR, *words)
        return run(*argv, check=check).stdout.strip()


class Site:
    """A CA, and the servers and the client that it vouches for."""

    def __init__(self, folder, fleet_name):
        self.folder = folder / "redis"
        self.folder.mkdir(0o700)
        self.fleet_name = fleet_name
        self.servers = []
        self.ca = Certificate(self.folder, "root")
        self.certificate = self.ca.issue("server", "IP:127.0.0.1")
        self.client = Certificate(self.folder, "clients", self.ca).issue("client")
        self.options = {
            "ca_file": self.ca.pem,
            "cert_file": self.client.pem,
            "key_file": self.client.key,
            "user": "runfleet",
            "password_file": private_file(self.folder / "pass@word", f"\ufeff{PASSWORD}\r\n"),
        }

    def close(self):
        for server in self.servers:
            server.kill()

    def server(self, *settings, certificate=None):
        usual = [
            f"user runfleet on >{PASSWORD} {' '.join(documented_acl(self.fleet_name))}",
            f"masterauth {ADMINISTRATOR}",
            "repl-diskless-sync-delay 0",
            "appendonly yes",
            "appendfsync always",
        ]
        return Server(self, certificate or self.certificate, [*usual, *settings])

    def replicated(self, count):
        """Gives a master and its replicas."""
        master = self.server()
        replicas = [self.server(f"replicaof 127.0.0.1 {master.port}") for _ in range(count)]
        await_replicas(master, count)
        return master, replicas

    def sentinel(self, master, replicas):
        """However busy the machine is, it takes nobody for dead until a test tells it to."""
        settings = [
            f"user asker on >{SENTINEL_PASSWORD} -@all +sentinel|get-master-addr-by-name",
            f"sentinel monitor main 127.0.0.1 {master.port} 1",
            f"sentinel auth-pass main {ADMINISTRATOR}",
            "sentinel down-after-milliseconds main 600000",
            "sentinel failover-timeout main 10000",
        ]
        sentinel = Server(self, self.certificate, settings, "--sentinel")
        assert sentinel("SENTINEL", "DEBUG", "tilt-trigger", 600000, "ping-period", 100) == "OK"
        until(
            lambda: sentinel("SENTINEL", "replicas", "main").count("link-status\nok") == replicas,
            "Sentinel to know the replicas",
        )
        return sentinel

    def url(self, place, scheme="rediss", **changes):
        """An option that is changed to None is left out."""
        options = {name: value for name, value in {**self.options, **changes}.items() if value}
        return f"{scheme}://{place}?{urlencode(options, safe='/@')}"

    def sentinel_url(self, *places, master="main", **changes):
        password = private_file(self.folder / "sentinel-password", SENTINEL_PASSWORD)
        login = {"sentinel_user": "asker", "sentinel_password_file": password}
        return self.url(f"{','.join(places)}/{master}", "rediss+sentinel", **{**login, **changes})


def await_replicas(master, count):
    """Until they have all that the master has now."""
    argv = ("redis-cli", "-s", master.folder / "socket", "-a", ADMINISTRATOR)
    script = f"SET mark 1\nWAIT {count} 200\n"
    until(lambda: run(*argv, stdin=script).stdout.split()[-1] == str(count), "the replicas")


def master_port(sentinel):
    return int(sentinel("SENTINEL", "get-master-addr-by-name", "main").split()[1])
