"""Metrics, probes and JSON logs."""

import contextlib
import http.client
import re
import shutil
import socket

import pytest
from harness import BIN, PATIENCE, ROOT, dead_address, host_flags, rows, run, until
from publishing import write_project

TRUE = {"exec": {"argv": ["true"]}}


class Watched:
    def __init__(self, fleet, *flags):
        self.worker = fleet.start("--allow=exec", "--metrics-listen=127.0.0.1:0", *flags)
        self.port = int(re.search(r"127\.0\.0\.1:(\d+)/metrics", self.worker.log())[1])

    def get(self, path, method="GET", patience=PATIENCE):
        with contextlib.closing(
            http.client.HTTPConnection("127.0.0.1", self.port, patience)
        ) as link:
            link.request(method, path)
            answer = link.getresponse()
            return answer.status, answer.read().decode()

    def metrics(self):
        """Each series, and the sums `without (topic, unit)` of those that have both labels."""
        found = {}
        for name, value in re.findall(r"^runfleet_(.*) (\S+)$", self.get("/metrics")[1], re.M):
            summed = re.sub(r'topic="[^"]*",unit="[^"]*",?', "", name).removesuffix("{}")
            for each in {name, summed}:
                found[each] = found.get(each, 0) + float(value)
        return found

    def await_metric(self, name, value):
        return until(lambda: (now := self.metrics()).get(name) == value and now, f"{name} {value}")

    def await_readiness(self, status, part=""):
        def has_it():
            answer = self.get("/readyz")
            return answer[0] == status and part in answer[1]

        until(has_it, f"/readyz to say {status} {part}")
        assert self.get("/healthz") == (200, "ok\n")
        assert self.metrics()["ready"] == (status == 200)


def runs(status, reason=""):
    return f'runs_total{{tenant="default",status="{status}",reason="{reason}"}}'


def test_metrics_count_what_happens_in_series_that_no_request_adds_to(fleet):
    fleet.gated_unit("gated")
    write_project(fleet.units, "built", "true", "cat")
    watched = Watched(fleet, "--slots=2")
    once = {**TRUE, "idempotency_key": "once"}
    fleet.send(("a", once), ("a", once), *[("b", {"unit": "built"})] * 2)
    fleet.send({"exec": {"argv": ["false"]}}, "junk", {"unit": "absent"})
    fleet.results(7)
    before = until(lambda: (now := watched.metrics()).get(runs("succeeded")) == 4 and now, "four")
    assert before["replays_total"] == before[runs("failed", "nonzero_exit")] == 1
    assert before['cache_lookups_total{outcome="hit"}'] == 1
    assert before['cache_lookups_total{outcome="miss"}'] == 1
    assert before["run_duration_seconds_count"] == before["queue_wait_seconds_count"] == 4

    of_built = f'{{topic="{fleet.topic("requests")}",unit="built"'
    assert before["runs_total" + of_built + ',tenant="default",status="succeeded",reason=""}'] == 2
    assert before["run_duration_seconds_count" + of_built + "}"] == 2

    odd = [f'x{number}"}} 1\\' for number in range(20)]
    fleet.send(*[{"unit": name, "labels": {name: name}} for name in odd], *odd)
    fleet.results(47)
    fleet.send(*[{"unit": "gated"}] * 3)
    fleet.await_starts(2)
    after = watched.await_metric("waiting_requests", 1)
    assert after.keys() == before.keys()
    assert (after["slots"], after["slots_free"], after["lag_records"]) == (2, 0, 3)
    assert 0 < after["oldest_waiting_seconds"] < PATIENCE

    manual = (ROOT / "docs/monitoring.md").read_text()
    names = re.findall(r"^# TYPE (\S+)", watched.get("/metrics")[1], re.MULTILINE)
    assert sorted(names) == sorted(re.findall(r"^\| `(runfleet_\w+)`", manual, re.MULTILINE))

    watched.worker.process.terminate()
    watched.await_readiness(503, "draining")
    fleet.open_gate()
    assert watched.worker.process.wait(PATIENCE) == 0


@pytest.mark.skipif(
    not shutil.which("promtool"), reason="needs promtool, of the package prometheus"
)
def test_promtool_accepts_the_metrics(fleet):
    watched = Watched(fleet)
    fleet.send(TRUE)
    watched.await_metric(runs("succeeded"), 1)
    done = run("promtool", "check", "metrics", stdin=watched.get("/metrics")[1])
    assert done.stdout + done.stderr == ""


def test_clients_that_are_stuck_hold_nothing_up(fleet):
    watched = Watched(fleet)
    assert watched.get("/other")[0] == 404 and watched.get("/metrics", "POST")[0] == 405
    assert watched.get("/metrics", "HEAD") == (200, "")
    with contextlib.ExitStack() as stuck:
        for number in range(300):
            client = stuck.enter_context(socket.create_connection(("127.0.0.1", watched.port)))
            never_read = b"GET /metrics HTTP/1.1\r\nHost: a\r\n\r\n" * 100
            client.sendall([b"", b"GET /metr", never_read, b"\xff\x00\r\n\r\n"][number % 4])
        assert watched.get("/healthz", patience=5) == (200, "ok\n")
        assert fleet.ask(TRUE)["status"] == "succeeded"


def test_readiness_follows_outages_of_redis_and_kafka(fleet):
    watched = Watched(fleet)
    watched.await_readiness(200)
    with fleet.stack.without("redis"):
        watched.await_readiness(503, "Redis does not answer")
        assert watched.metrics()["receipts_available"] == 0
    watched.await_readiness(200)
    with fleet.stack.frozen("kafka"):
        watched.await_readiness(503, "consumer group")
    watched.await_readiness(200)

    key = f"{fleet.name}:epoch"
    epoch = fleet.stack.redis("GETDEL", key)
    fleet.send(TRUE)
    watched.await_readiness(503, "not trusted")
    assert watched.metrics()["waiting_requests"] == 1
    fleet.stack.redis("SET", key, epoch)
    watched.await_readiness(200)


def test_an_address_that_cannot_be_used_stops_the_start(fleet):
    with dead_address(silent=True) as taken:
        for address in taken, "9464", "127.0.0.1:99999":
            flags = f"--audit-key={fleet.key}", f"--metrics-listen={address}", *host_flags()
            done = run(BIN / "runfleet-worker", *flags, env=fleet.env, check=False)
            assert done.returncode == 2 and "--metrics-listen" in done.stderr


def test_every_line_of_a_json_log_is_an_object_and_a_run_has_its_id(fleet):
    worker = fleet.start("--allow=exec", "--log-format=json", "--backend=local")
    run_id = 'say "\\" é'
    fleet.send({"exec": {"argv": ["false"]}, "run_id": run_id})
    fleet.results(1)
    worker.stop()
    log = rows(worker.log())
    assert all({"time", "level", "message"} <= line.keys() for line in log)
    assert any("isolates nothing" in line["message"] for line in log), "the launcher's"
    (line,) = [line for line in log if "run_id" in line]
    assert line["run_id"] == run_id and line["message"].endswith("failed, nonzero_exit")
