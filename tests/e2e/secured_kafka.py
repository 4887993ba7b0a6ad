"""A real broker with TLS, SASL and its authorizer. Its plain port is the administrator's."""

import contextlib
import itertools
import random
import re
import socket

from certificates import MANUAL, Certificate, private_file
from harness import Stack

PASSWORD = "c0rrect-h0rse=="
PROTOCOLS = {"TLS": "SSL", "MUTUAL": "SSL", "SASL": "SASL_SSL"}
MODULES = "org.apache.kafka.common.security"
numbers = itertools.count()


def documented_acls():
    """For each role in the manual, its (operation, kind, what follows the fleet's name)."""
    table = MANUAL.partition("| Role | `Read` on the topics")[2].partition("\n\n")[0]
    roles = {}
    for row in table.split("\n")[2:]:
        role, read, write, group = row.split("|")[1:-1]
        roles[role.strip()] = [
            *(("Read", "topic", name) for name in re.findall(r"`runfleet(\.\w+)`", read)),
            *(("Write", "topic", name) for name in re.findall(r"`runfleet(\.\w+)`", write)),
            *((operation, "group", "") for operation in re.findall(r"`(\w+)`", group)),
        ]
    return roles


def free_ports(count):
    """Below those of ops/stack, and those that outgoing connections take."""
    ports = []
    for port in random.sample(range(12000, 20000), 1000):
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            ports.append(port)
        if len(ports) == count:
            return ports
    raise AssertionError("no free ports")


class SecuredKafka(Stack):
    def __init__(self, folder):
        super().__init__(folder)
        self.keys = folder / "keys"
        self.keys.mkdir(0o700)
        self.ca = Certificate(self.keys, "root")
        self.clients = Certificate(self.keys, "clients", self.ca)
        self.ports = dict(zip(PROTOCOLS, free_ports(len(PROTOCOLS)), strict=True))
        self.password_file = private_file(self.keys / "password", PASSWORD + "\r\n")
        self.administrator = None

    def up(self):
        scram = f"{MODULES}.scram.ScramLoginModule required;"
        settings = {
            "listeners": ",".join(
                f"{name}://127.0.0.1:{port}" for name, port in self.ports.items()
            ),
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,"
            + ",".join(map(":".join, PROTOCOLS.items())),
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self.ca.issue("broker", "IP:127.0.0.1").bundle(),
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.ca.pem,
            "listener.name.mutual.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
            "listener.name.sasl.plain.sasl.jaas.config": f"{MODULES}.plain.PlainLoginModule "
            f'required user_plain="{PASSWORD}";',
            "listener.name.sasl.scram-sha-256.sasl.jaas.config": scram,
            "listener.name.sasl.scram-sha-512.sasl.jaas.config": scram,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "num.network.threads": 1,
        }
        text = "".join(f"{name}={value}\n" for name, value in settings.items())
        (self.folder / "kafka.more.properties").write_text(text)
        super().up()

        self.administrator = self.java("Grants.java")
        self.ask("scram", "scram", PASSWORD)

    def down(self):
        if self.administrator:
            self.administrator.kill()
            self.administrator.communicate()
        super().down()

    def ask(self, *words):
        print(*words, file=self.administrator.stdin, flush=True)
        assert self.administrator.stdout.readline() == "done\n"

    def allow(self, user, fleet, acls):
        words = [word for op, kind, name in acls for word in (op, kind, fleet.name + name)]
        self.ask("allow", f"User:{user}", *words)

    def flags(self, listener, properties=None):
        """Those that reach a listener, for either program."""
        given = {
            "security.protocol": PROTOCOLS[listener],
            "ssl.ca.location": self.ca.pem,
            **(properties or {}),
        }
        text = "".join(f"{name}={value}\n" for name, value in given.items())
        path = private_file(self.keys / f"{next(numbers)}.properties", text)
        return [f"--brokers=127.0.0.1:{self.ports[listener]}", f"--kafka-config={path}"]

    def as_holder(self, certificate, properties=None):
        identity = {
            "ssl.certificate.location": certificate.pem,
            "ssl.key.location": certificate.key,
        }
        return self.flags("MUTUAL", {**identity, **(properties or {})})

    def as_user(self, user, mechanism, properties=None):
        login = {"sasl.mechanism": mechanism, "sasl.username": user}
        return self.flags(
            "SASL", {**login, "sasl.password.file": self.password_file, **(properties or {})}
        )

    def principal(self, fleet, acls):
        """A new one, with a certificate from an intermediate CA. Gives its name and its flags."""
        name = f"client{next(numbers)}"
        self.allow(f"CN={name}", fleet, acls)
        return f"CN={name}", self.as_holder(self.clients.issue(name))
