"""Passwords, keys and CAs change on real servers, and the old ones stop working."""

import contextlib
import shutil

from certificates import Certificate, private_file
from conftest import scratch_folder
from harness import Fleet, verdict
from reloading import reload, try_reload
from secured_kafka import PASSWORD, SecuredKafka, documented_acls
from secured_redis import Site

SUCCEEDED = ("succeeded", None)


def replace(path, new):
    private_file(path, new.read_text())


def test_a_worker_follows_redis_to_a_new_password_and_a_new_ca(fleet):
    fleet.gated_unit("gate", side_effect=True)
    with contextlib.closing(Site(fleet.folder, fleet.name)) as site:
        server = site.server()
        worker = fleet.start(f"--redis-url={site.url(server.address)}")
        fleet.send({"run_id": "across", "unit": "gate"})
        fleet.await_starts(1)

        private_file(site.options["password_file"], "the-second")
        assert "refuses the login (WRONGPASS)" in try_reload(worker)

        ca = Certificate(site.folder, "second-root")
        own, client = ca.issue("second-server", "IP:127.0.0.1"), ca.issue("second-client")
        files = ("tls-cert-file", own.pem, "tls-key-file", own.key, "tls-ca-cert-file", ca.pem)
        assert server("CONFIG", "SET", *files) == "OK"
        assert server("ACL", "SETUSER", "runfleet", "resetpass", ">the-second") == "OK"
        assert int(server("CLIENT", "KILL", "USER", "runfleet")) > 0
        worker.await_log("Give the CA of the server's certificate")

        for name, new in (("ca_file", ca.pem), ("cert_file", client.pem), ("key_file", client.key)):
            replace(site.options[name], new)
        reload(worker)
        fleet.open_gate()
        fleet.send({"run_id": "after", "unit": "gate"})
        assert [verdict(fleet.result(name)) for name in ("across", "after")] == [SUCCEEDED] * 2
        assert fleet.starts() == ["across", "after"]
        assert "the-second" not in worker.log()
        fleet.close()


def test_workers_follow_kafka_to_a_new_password_a_new_certificate_and_a_new_ca(folder):
    with contextlib.ExitStack() as cleanup:
        broker = SecuredKafka(scratch_folder())
        cleanup.callback(shutil.rmtree, broker.folder)
        cleanup.callback(broker.down)
        broker.up()
        holder = broker.clients.issue("holder")
        logins = {"plain": broker.as_user("plain", "PLAIN"), "CN=holder": broker.as_holder(holder)}
        fleets = []
        for number, (principal, flags) in enumerate(logins.items()):
            (folder / str(number)).mkdir()
            fleet = Fleet(broker, folder / str(number))
            cleanup.callback(fleet.close)
            fleets.append(fleet)
            broker.allow(principal, fleet, documented_acls()["worker"])
            fleet.gated_unit("gate", side_effect=True)
            fleet.start(*flags)
            fleet.send({"run_id": "across", "unit": "gate"})
            fleet.await_starts(1)

        private_file(broker.password_file, "the-second")
        assert "Invalid username or password" in try_reload(fleets[0].workers[0])

        (broker.keys / "second").mkdir()
        ca = Certificate(broker.keys / "second", "second-root")
        new_holder = ca.issue("holder")
        broker.control("stop", "kafka")
        replace(broker.keys / "broker.both", ca.issue("broker", "IP:127.0.0.1").bundle())
        replace(broker.ca.pem, ca.pem)
        settings = broker.folder / "kafka.more.properties"
        settings.write_text(settings.read_text().replace(PASSWORD, "the-second"))
        broker.control("start", "kafka")
        replace(holder.pem, new_holder.pem)
        replace(holder.key, new_holder.key)

        for fleet in fleets:
            [worker] = fleet.workers
            worker.await_log("certificate verify failed")
            reload(worker)
            fleet.open_gate()
            fleet.send({"run_id": "after", "unit": "gate"})
        for fleet in fleets:
            assert [verdict(fleet.result(name)) for name in ("across", "after")] == [SUCCEEDED] * 2
            assert fleet.starts() == ["across", "after"]
            assert "the-second" not in fleet.workers[0].log()
