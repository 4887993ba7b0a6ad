"""`runfleet-worker doctor`, on a sound fleet and on broken ones."""

import json
import os

from engines import podman  # noqa: F401
from harness import BIN, Fleet, dead_address, host_flags, rows, run, write_files, write_unit
from screens import Screen
from stores import OwnRedis

NO_SERVICES = {name: value for name, value in os.environ.items() if "RUNFLEET" not in name}


class Report:
    def __init__(self, *flags, env=NO_SERVICES):
        done = run(BIN / "runfleet-worker", "doctor", *host_flags(), *flags, env=env, check=False)
        self.status = done.returncode
        self.text = done.stdout + done.stderr
        self.rows = rows(done.stdout)
        for row in self.rows:
            assert list(row) == ["check", "status", "message", "remedy"]
            assert bool(row["remedy"]) == (row["status"] != "ok"), row

    def expect(self, check, status, message="", remedy=""):
        assert any(
            (row["check"], row["status"]) == (check, status)
            and message in row["message"]
            and remedy in (row["remedy"] or "")
            for row in self.rows
        ), self.text


def test_without_services_it_checks_the_host(folder):
    write_unit(folder, "sound", "cat")
    report = Report(f"--units={folder}", "--allow-network=sound")
    assert report.status == 0, report.text
    report.expect("sandbox", "ok", "in namespaces, under seccomp")
    report.expect("cgroups", "warning" if host_flags() else "ok")
    report.expect("python", "ok", "is Python 3.")
    report.expect("network", "ok", "slirp4netns")
    report.expect("units", "ok", "1 of 1")
    for check, flag in ("keys", "--audit-key"), ("kafka", "--brokers"), ("redis", "--redis-url"):
        report.expect(check, "skipped", remedy=flag)


def test_it_goes_on_after_each_failure(folder):
    write_files(folder, {"units/broken/unit.json": {"unit_id": "broken"}, "junk.pub": "junk"})
    report = Report(
        f"--audit-key={folder}/absent",
        f"--trust={folder}/junk.pub",
        f"--units={folder}/units",
        f"--secrets-dir={folder}/absent",
        "--topics={orders: {unit: charge}}",
        "--user=no-such-user",
        "--redis-url=http://:hunter2@",
    )
    assert report.status == 1
    report.expect("keys", "failed", "absent", "--audit-key")
    report.expect("keys", "failed", "junk.pub")
    report.expect("redis", "failed")
    report.expect("policy", "failed", "orders")
    report.expect("units", "failed", "broken", "unit validate")
    report.expect("units", "warning", "/onboarding_mode: is required", "unit validate")
    report.expect("secrets", "failed", "absent", "--secrets-dir")
    report.expect("user", "failed", "no-such-user", "--user")
    report.expect("sandbox", "ok")
    assert "hunter2" not in report.text


def test_what_needs_a_failed_step_is_skipped(folder):
    folder.chmod(0o777)
    report = Report(f"--state-dir={folder}", f"--python={folder}/absent")
    assert report.status == 1
    report.expect("python", "failed", "absent", "install Python")
    report.expect("state", "failed", "nobody else may write", "choose another")
    report.expect("sandbox", "skipped")


def test_it_holds_units_against_the_policies(folder):
    secret = [{"name": "KEY", "secret_ref": "payments.key"}]
    write_unit(folder, "greedy", "cat", resource_limits={"network_access": True})
    write_unit(folder, "charge", "cat", environment_variables=secret)
    write_unit(folder, "sound", "cat")
    routes = [{"when": {"/free": True}, "unit": "sound"}, {"unit": "chrage"}]
    topics = {"orders": {"routes": routes, "start": "latest"}}
    report = Report(
        f"--units={folder}", f"--topics={json.dumps(topics)}", "--allow-secret=charge=payments.key"
    )
    assert report.status == 1
    report.expect(
        "policy", "failed", "orders would be held at its first record for chrage", '"charge"'
    )
    report.expect("units", "warning", "greedy", "--allow-network")
    report.expect("units", "warning", "lacks the secret")


def test_the_local_backend_is_a_warning():
    report = Report("--backend=local")
    assert report.status == 0
    report.expect("sandbox", "warning", "isolates nothing", "--backend native")


def test_it_asks_the_engine_of_podman(podman, folder):  # noqa: F811
    Report(*podman.flags()).expect("sandbox", "ok", "engine answers")
    report = Report("--backend=docker", f"--docker-url=unix://{folder}/absent.sock")
    assert report.status == 3
    report.expect("sandbox", "failed", "absent.sock", "--docker-url")


def test_a_terminal_gets_a_table_in_which_text_stays_text(folder):
    command = [BIN / "runfleet-worker", "doctor", *host_flags(), "--audit-key=\033[2Jkey"]
    with Screen(folder, command, NO_SERVICES, columns=200, height=40) as screen:
        text = screen.await_text("exit 1")
    assert text.startswith("STATUS   CHECK       FINDING\nfailed   keys ")
    assert "[2Jkey" in text and "Remedy: give --brokers" in text and "failed: 1" in text


def test_a_sound_fleet_passes_and_is_left_as_it_is(stack, folder):
    fleet = Fleet(stack, folder, partitions=2)
    flags = f"--audit-key={fleet.key}", f"--trust={fleet.key}.pub"
    report = Report(*flags, env=fleet.env)
    assert report.status == 1
    report.expect("topics", "failed", f"{fleet.name}.epoch", "runfleet topics create")
    report.expect("epoch", "skipped")
    assert f'"{fleet.name}.' not in stack.kcat("-L")

    fleet.create_topics()
    report = Report(*flags, env=fleet.env)
    assert report.status == 0, report.text
    report.expect("topics", "ok", "requests has 2 partitions of 1 replica")
    report.expect("topics", "ok", "units has 1 partition")
    report.expect(
        "topics",
        "ok",
        "deferred has 12 partitions of 1 replica, and keeps records of up to 8388608",
    )
    report.expect("topics", "ok", "allow Read on the 9 topics")
    report.expect("kafka", "warning", "one broker")
    report.expect("receipts", "ok", "30 days")
    report.expect("redis", "ok", "syncs each receipt")
    report.expect("epoch", "ok", "new")
    assert stack.redis("KEYS", f"{fleet.name}:*") == ""
    assert fleet.read("epoch") == fleet.read("audit") == []


def test_it_finds_what_would_lose_data(fleet, folder):
    fleet.start().stop()
    epoch = fleet.stack.redis("GET", f"{fleet.name}:epoch")
    fleet.key.chmod(0o644)
    fleet.stack.admin("set", fleet.topic("audit"), "retention.ms", "86400000")
    other = OwnRedis(folder)
    with other.running() as redis:
        redis("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
        flags = f"--blob-redis-url={other.url}", f"--cache-redis-url={other.url}"
        report = Report(*flags, f"--audit-key={fleet.key}", "--receipt-days=1", env=fleet.env)
        assert report.status == 1
        report.expect("keys", "warning", "other users", "chmod 600")
        report.expect("topics", "failed", "audit deletes old records", "retention.ms")
        report.expect("receipts", "warning", "outlive its receipt", "--receipt-days")
        report.expect("epoch", "ok", epoch)
        report.expect("redis", "warning", "evict the files", "noeviction")
        report.expect("redis", "warning", "newest files", "appendfsync always")
        report.expect("redis", "ok", "fit for the cache")

        report = Report(f"--redis-url={other.url}", "--redis-replicas=1", env=fleet.env)
        report.expect("redis", "failed", "allkeys-lru", "noeviction")
        report.expect("redis", "failed", "0 replicas", "--redis-replicas")
        report.expect("redis", "warning", "newest changes of workspaces", "appendfsync always")
        report.expect("epoch", "warning", "lacks Kafka's epoch", "start a worker")
        assert redis("DBSIZE") == "0"


def test_services_out_of_reach_are_each_named():
    with dead_address() as kafka, dead_address() as redis:
        report = Report(f"--brokers={kafka}", f"--redis-url=redis://:hunter2@{redis}")
    assert report.status == 3
    report.expect("kafka", "failed", kafka, "--brokers")
    report.expect("redis", "failed", redis, "--redis-url")
    report.expect("sandbox", "ok")
    assert "hunter2" not in report.text
