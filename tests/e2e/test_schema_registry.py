"""`format: registry`, with the real serializers of confluent-kafka and a mock of the registry."""

import base64
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from certificates import Certificate, private_file
from confluent import mock_registry, run_with_confluent, serve_registry
from harness import BIN, dead_address, host_flags, rows, run, until, verdict, write_unit
from reloading import Config, reload, try_reload
from test_changing_logs import committed
from test_monitoring import Watched

KINDS = ("avro", "json", "proto")
ORDER = {"id": 7, "to": {"city": "Köln"}}
BOUND = {"unit": "echo", "start": "earliest", "format": "registry"}
KEYED = {**BOUND, "envelope": True, "key_format": "registry"}
NUMBERED = mock_registry.Schema.of(
    {"schema": '{"type": "record", "name": "R", "fields": [{"name": "n", "type": "int"}]}'}
)


def numbered(schema_id):
    """{"n": 21} in Avro."""
    return b"\0" + schema_id.to_bytes(4) + b"*"


def send_numbered(fleet, topic, run_id, schema_id, key=""):
    record = (key, numbered(schema_id).decode())
    fleet.send(record, topic=topic, options=("-H", f"runfleet-run-id={run_id}"))


def bind(fleet, url, policy):
    fleet.unit("echo", ["cat"], extras={"mounts": []})
    topic = fleet.topic("orders")
    config = Config(fleet, schema_registry=url, topics={topic: policy})
    fleet.cli("topics", "create", "--partitions=1", config.flag)
    return topic, config


def serialize(fleet, topic, registry, *names):
    script = Path(__file__).with_name("serialized_orders.py")
    run_with_confluent(script, fleet.env["RUNFLEET_BROKERS"], topic, registry.url, *names)


def test_records_of_the_real_serializers_run_and_wait_out_an_outage(fleet):
    def check(name):
        output = fleet.result(name)["output"]
        assert output["key"] == {"name": name}
        assert output["value"] == ORDER | ({"note": "ring"} if "evolved" in name else {})

    with serve_registry() as registry:
        topic, config = bind(fleet, registry.url, KEYED)
        names = [kind + traits for traits in ("", "-header", "-evolved") for kind in KINDS]
        serialize(fleet, topic, registry, *names)
        registry.outage = 503
        worker = Watched(fleet, config.flag)
        waiting = f'topic_waiting_requests{{topic="{topic}",waits_for="schema"}}'
        assert worker.await_metric(waiting, len(names))["schema_fetch_failures_total"] > 0
        assert (
            json.loads(
                fleet.cli("status", "avro", config.flag, f"--topic={topic}", check=False).stdout
            )["waits_for"]
            == "schema"
        )
        assert fleet.ask({"unit": "echo", "run_id": "other-topic"})["status"] == "succeeded"
        assert len(fleet.results()) == 1

        for command in (("topics", "preview", topic), ("cancel", "--unit=echo", "--dry-run")):
            done = fleet.cli(*command, config.flag, check=False)
            assert done.returncode == 3 and "HTTP 503" in done.stderr, done

        registry.outage = None
        for name in names:
            check(name)
        assert fleet.workers[0].log().count("HTTP 503") == 1
        assert "/subjects/shop%2Faddress%20avro%3F/versions/1?deleted=true" in registry.asked
        shown = rows(fleet.cli("topics", "preview", topic, config.flag).stdout)
        assert sum("Köln" in json.dumps(row, ensure_ascii=False) for row in shown) == len(names)

        unknown = len(registry.catalog.schemas) + 1
        send_numbered(fleet, topic, "unknown", unknown)
        rejected = fleet.result("unknown")
        assert verdict(rejected) == ("rejected", "invalid_request")
        assert f"does not have the schema {unknown}" in rejected["message"]
        assert registry.catalog.register("late", NUMBERED)["id"] == unknown
        forgotten = time.monotonic() + 1
        until(lambda: time.monotonic() > forgotten, "the worker to forget that answer")
        fleet.cli("dead", "redrive", "unknown", config.flag)
        assert fleet.newest_result(len(names) + 3)["output"]["value"] == {"n": 21}


def test_the_lists_of_each_format_run_once_and_reconcile(fleet):
    fleet.unit("visit", 'echo "$RUNFLEET_RUN_ID" >>/shared/starts; cat', side_effect=True)
    policy = KEYED | {
        "unit": "visit",
        "mounts": [f"{fleet.shared}:rw"],
        "for_each": "/value/stops",
        "idempotency_key_from": "/key/name",
        "labels_from": {"city": "/value/stops/city"},
    }
    names = [kind + traits for traits in ("-nostops", "-stops") for kind in KINDS]
    cities = {f"{kind}-stops:{i}": city for kind in KINDS for i, city in enumerate(("Bonn", "Ulm"))}
    with serve_registry() as registry:
        topic, config = bind(fleet, registry.url, policy)
        serialize(fleet, topic, registry, *names, *names)
        registry.outage = 503
        fleet.start(config.flag).await_log("HTTP 503")
        registry.outage = None
        results = fleet.results(2 * len(cities))
        until(lambda: committed(fleet, "orders") == 2 * len(names), "the commit of all records")
        fleet.stop_workers()
        assert sorted(fleet.starts()) == sorted(cities)
        assert sorted(result["run_id"] for result in fleet.results()) == sorted(2 * [*cities])
        for result in results:
            assert result["output"] == result["labels"] == {"city": cities[result["run_id"]]}

        command = ("audit", "reconcile", f"--key={fleet.key}.pub", config.flag)
        summary = json.loads(fleet.cli(*command).stdout)
        assert (summary["reconciled"], summary["verdicts"]) == (True, len(results))
        registry.outage = 503  # Only its schema tells that a record was rightly skipped.
        done = fleet.cli(*command, check=False)
        assert (done.returncode, done.stdout) == (3, "") and "HTTP 503" in done.stderr


def test_the_login_and_the_certificates_are_read_again_at_a_reload(fleet):
    ca = Certificate(fleet.folder, "ca")
    server, client = ca.issue("server", "IP:127.0.0.1"), ca.issue("client")
    password = private_file(fleet.folder / "password", "first-secret\n")
    with serve_registry(mock_registry.tls_context(server.pem, server.key, ca.pem)) as registry:
        registry.catalog.register("numbered", NUMBERED)
        registry.authorization = mock_registry.basic("ann", "second-secret")
        tls = f"ca_file={ca.pem}&cert_file={client.pem}&key_file={client.key}"
        url = f"{registry.url}?user=ann&password_file={password}&{tls}"
        topic, config = bind(fleet, url, BOUND)
        worker = fleet.start(config.flag)
        send_numbered(fleet, topic, "a", 1)
        worker.await_log("HTTP 401; check the login")

        private_file(password, "wrong-secret")
        assert "refused" in (outcome := try_reload(worker)) and "HTTP 401" in outcome
        config.write(topics={topic: BOUND})
        assert "start the worker with --schema-registry" in try_reload(worker)
        config.write(topics={topic: BOUND}, schema_registry=url.replace("?", "/other?"))
        assert "changes only with a restart" in try_reload(worker)
        config.write(topics={topic: BOUND}, schema_registry=url)
        private_file(password, "second-secret")
        reload(worker)
        assert fleet.result("a")["output"] == {"n": 21}
        assert "-secret" not in worker.log() and registry.authorization[6:] not in worker.log()

        def doctor(url):
            flags = (f"--schema-registry={url}", f"--state-dir={fleet.folder}/doctor", "--json")
            done = run(fleet.program, "doctor", *host_flags(), *flags, env=fleet.env, check=False)
            [row] = [row for row in rows(done.stdout) if row["check"] == "schemas"]
            return row

        assert doctor(url)["status"] == "ok"
        untrusted = doctor(url.replace(f"ca_file={ca.pem}&", ""))
        assert untrusted["status"] == "failed" and "ca_file" in untrusted["remedy"]


@pytest.fixture
def once(tmp_path):
    write_unit(tmp_path / "units", "echo", ["cat"])

    def decode(*flags):
        topics = json.dumps({"orders": BOUND})
        value = {"base64": base64.b64encode(numbered(1)).decode()}
        record = json.dumps({"schema": "runfleet.record/1", "value": value})
        flags = (f"--units={tmp_path}/units", f"--topics={topics}", "--topic=orders", *flags)
        return run(
            BIN / "runfleet-worker", "once", *host_flags(), *flags, stdin=record, check=False
        )

    return decode


def test_once_fetches_with_a_token_and_says_why_it_cannot(once, tmp_path):
    class Redirect(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(307)
            self.send_header("Location", registry.url + self.path)
            self.end_headers()

    login = f"?token_file={private_file(tmp_path / 'token', 'a.b.c')}"
    with serve_registry() as registry, HTTPServer(("127.0.0.1", 0), Redirect) as redirect:
        registry.catalog.register("numbered", NUMBERED)
        registry.authorization = "Bearer a.b.c"
        threading.Thread(target=redirect.handle_request, daemon=True).start()
        done = once(f"--schema-registry=http://127.0.0.1:{redirect.server_port}{login}")
        assert (done.returncode, done.stdout, registry.asked) == (3, "", [])
        assert "no redirect is followed" in done.stderr
        done = once(f"--schema-registry={registry.url}{login}")
        assert json.loads(done.stdout)["output"] == {"n": 21}
    with dead_address() as address:
        done = once(f"--schema-registry=http://{address}")
    assert (done.returncode, done.stdout) == (3, "") and "does not answer" in done.stderr
    done = once()
    assert done.returncode == 3 and "--schema-registry URL" in done.stderr
