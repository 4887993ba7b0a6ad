"""`concurrency` and `throttle` on a real fleet. The simulator has their races."""

import contextlib
import http.server
import json
import socketserver
import threading
import time

import pytest
from harness import once, runfleet, schema, until, verdict, write_unit
from stores import Redis, digest

SUCCEEDED = ("succeeded", None)
CALL_API = """
import http.client, socket, sys, time
api = http.client.HTTPConnection("api")
api.sock = socket.socket(socket.AF_UNIX)
api.sock.connect("/shared/api")
api.request("GET", "/")
status = api.getresponse().status
time.sleep(float(sys.argv[1]))
print("{}")
sys.exit(status != 200)
"""


class LimitedApi(socketserver.UnixStreamServer):
    """Answers 429 to a call that is the 21st within a second."""

    request_queue_size = 128

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            calls, now = self.server.calls, time.monotonic()
            status = 429 if len(calls) >= 20 and now - calls[-20] < 1 else 200
            calls.append(now)
            self.server.statuses.append(status)
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    def __init__(self, path):
        super().__init__(str(path), self.Handler)
        path.chmod(0o666)
        self.calls, self.statuses = [], []

    def handle_error(self, *_):
        """A caller may be killed with its worker."""


@pytest.fixture
def api(fleet):
    with LimitedApi(fleet.shared / "api") as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def redis(stack):
    with contextlib.closing(Redis(stack.env["RUNFLEET_REDIS_URL"])) as connection:
        yield connection


def start_three(fleet):
    fleet.partitions = 3
    workers = [fleet.start("--lease-seconds=3", "--slots=8", wait=False) for _ in range(3)]
    for worker in workers:
        worker.await_log("took ")
    return workers


def request(unit, run_id, customer=None, **fields):
    return {"unit": unit, "run_id": run_id, "input": {"customer": customer}, **fields}


def waits_for(fleet, run_id):
    return json.loads(fleet.cli("status", run_id, check=False).stdout or "{}").get("waits_for")


def test_an_api_never_answers_429_to_three_workers_of_which_one_is_killed(fleet, api):
    extras = {"throttle": {"limit": 20, "seconds": 1}}
    fleet.unit("call", ["python3", "-c", CALL_API, "0"], extras=extras)
    workers = start_three(fleet)
    for partition in range(3):
        requests = [request("call", f"r{partition}-{n}") for n in range(30)]
        fleet.send(*requests, partition=partition)
    until(lambda: len(api.calls) >= 30, "calls to the API")
    workers[0].kill()

    until(lambda: len(fleet.results_by_id()) == 90, "all results")
    assert set(api.statuses) == {200}
    assert {verdict(each) for each in fleet.results()} == {SUCCEEDED}


def test_a_killed_workers_place_comes_back_and_other_keys_do_not_wait(fleet):
    extras = {"concurrency": {"limit": 1, "key_from": "/customer"}}
    fleet.gated_unit("sync", side_effect=True, extras=extras)
    workers = start_three(fleet)
    fleet.send(request("sync", "holder", "ann"))
    fleet.await_starts(1)
    for partition in range(3):
        fleet.send(request("sync", f"ann{partition}", "ann"), partition=partition)
    fleet.send(request("sync", "bob", "bob"))
    until(lambda: waits_for(fleet, "ann1") == "concurrency", "a run to wait")
    assert fleet.await_starts(2) == ["holder", "bob"]
    fleet.open_gate("bob")
    fleet.result("bob")
    started = {each["run_id"]: each for each in fleet.audit("started")}
    assert set(started) == {"holder", "bob"}

    next(each for each in workers if each.name == started["holder"]["worker"]).kill()
    for count in range(3, 6):
        starts = fleet.await_starts(count)
        assert len(starts) == count
        fleet.open_gate(starts[-1])
    assert [verdict(fleet.result(f"ann{n}")) for n in range(3)] == 3 * [SUCCEEDED]
    assert fleet.result("holder")["status"] == "ambiguous"


def test_only_starts_use_up_a_throttle_and_each_tenant_has_its_own_keys(fleet, redis):
    hourly = {"limit": 2, "seconds": 3600, "key_from": "/customer"}
    for version in (1, 2):
        fields = {"extras": {"throttle": hourly}, "side_effect": True, "version": version}
        write_unit(fleet.units, "charge", ["cat"], **fields)
    other = {"tenant": "other", "results_topic": fleet.topic("other-results")}
    fleet.env["RUNFLEET_TOPICS"] = json.dumps({fleet.topic("other"): other})
    fleet.start("--slots=1")

    def ask(run_id, **fields):
        return fleet.ask(request("charge@1", run_id, "ann", **fields))

    assert verdict(ask("first")) == SUCCEEDED
    assert ask("again", idempotency_key="first")["receipt"]["replayed"]
    assert verdict(ask("late", deadline="2001-01-01T00:00:00Z"))[1] == "deadline_passed"
    assert verdict(ask("dry", dry_run=True))[1] == "dry_run"
    assert verdict(ask("second")) == SUCCEEDED

    (fleet.folder / "input").write_text('{"customer": "ann"}')
    blob = json.loads(fleet.cli("blob", "put", fleet.folder / "input").stdout)["blob"]
    fleet.send(
        request("charge@2", "third", "ann"),
        {"unit": "charge@1", "run_id": "from-blob", "input_blob": blob},
    )
    for run_id in ("third", "from-blob"):
        until(lambda name=run_id: waits_for(fleet, name) == "throttle", f"{run_id} to wait")
    assert ask("once-more", idempotency_key="first")["receipt"]["replayed"]
    assert verdict(fleet.ask(request("charge", "bob", "bob"))) == SUCCEEDED
    fleet.send(request("charge", "theirs", "ann"), topic="other")
    assert verdict(fleet.results(1, "other-results")[0]) == SUCCEEDED

    fleet.cli("cancel", "third")
    assert fleet.result("third")["status"] == "cancelled"
    keys = redis("KEYS", f"{fleet.name}:quota:*")
    assert keys and not any("ann" in key or redis("PTTL", key) == "-1" for key in keys)


def test_tenants_share_a_units_throttle_and_each_version_counts_by_its_own_window(fleet):
    for version, seconds in ((1, 3600), (2, 0.05), (3, 7200)):
        extras = {"throttle": {"limit": 1 if version == 2 else 3, "seconds": seconds}}
        write_unit(fleet.units, "call", ["cat"], extras=extras, version=version)
    other = {"tenant": "other", "results_topic": fleet.topic("other-results")}
    fleet.env["RUNFLEET_TOPICS"] = json.dumps({fleet.topic("other"): other})
    fleet.start()

    def must_wait(unit, run_id, topic):
        fleet.send(request(unit, run_id), topic=topic)
        until(lambda: waits_for(fleet, run_id) == "throttle", f"{run_id} to wait")

    for run_id in "abc":
        assert verdict(fleet.ask(request("call@1", run_id))) == SUCCEEDED
    must_wait("call@1", "theirs", "other")
    # The short window waits neither for the places of the long one, nor for the run that is senior.
    for run_id in "de":
        assert verdict(fleet.ask(request("call@2", run_id))) == SUCCEEDED
    must_wait("call@3", "longer", "requests")
    assert fleet.read("other-results") == [] and len(fleet.results()) == 5


def test_a_key_past_the_most_is_rejected_and_without_redis_a_run_waits(fleet, redis):
    write_unit(fleet.units, "echo", ["cat"])
    concurrency = {"limit": 1, "key_from": "/customer"}
    topics = {fleet.topic("limited"): {"concurrency": concurrency}}
    schema("policy").validate(topics)
    fleet.env["RUNFLEET_TOPICS"] = json.dumps(topics)
    fleet.start()
    scope = digest(f"7 default concurrency topic {fleet.topic('limited')}")[:32]
    index = f"{fleet.name}:quota:1:{scope}:index"
    known = digest('"known"')[:32]
    redis("ZADD", index, *(word for key in [known, *range(99_999)] for word in (2**52, key)))

    fleet.send(request("echo", "new", "new"), request("echo", "known", "known"), topic="limited")
    assert verdict(fleet.result("new")) == ("rejected", "too_many_keys")
    assert "100000 other values of /customer" in fleet.result("new")["message"]
    assert verdict(fleet.result("known")) == SUCCEEDED
    redis("DEL", index)

    with fleet.stack.without("redis"):
        fleet.send(request("echo", "waits"), topic="limited")
        fleet.send(request("echo", "free"))
        assert verdict(fleet.result("free")) == SUCCEEDED
        assert "waits" not in fleet.results_by_id()
    assert verdict(fleet.result("waits")) == SUCCEEDED


def test_once_throttles_retries_too_and_stops_at_a_final_exit_code(folder):
    extras = {
        "throttle": {"limit": 1, "seconds": 0.3},
        "retry": {"max_attempts": 9, "backoff_seconds": 0.001, "final_exit_codes": [3]},
    }
    unit = write_unit(folder, "fails", 'exit "$RUNFLEET_ATTEMPT"', extras=extras, side_effect=False)
    schema("manifest").validate(json.loads((unit / "unit.json").read_text()))
    began = time.monotonic()
    result = once({"unit": "fails"}, flags=[f"--units={folder}"])
    assert (result["attempt"], result["exit_code"]) == (3, 3)
    assert time.monotonic() - began >= 0.6


def test_a_wrong_pointer_is_refused_with_its_place(folder):
    unit = write_unit(folder, "u", ["cat"], extras={"concurrency": {"limit": 1, "key_from": "id"}})
    done = runfleet("unit", "validate", unit, check=False)
    assert done.returncode == 1
    assert not schema("manifest").is_valid(json.loads((unit / "unit.json").read_text()))
    assert "/metadata/runfleet/concurrency/key_from" in done.stdout and "write /id" in done.stdout
