"""`runfleet pause`, `resume` and `topics paused`."""

import json

from harness import checked, rows, until, verdict

QUICK_SESSION = ("-Xsession.timeout.ms=3000", "-Xheartbeat.interval.ms=200")


def order(fleet, verb, topic, *flags, **options):
    return fleet.cli(verb, topic, f"--audit-key={fleet.key}", *flags, **options)


def paused(fleet):
    return rows(fleet.cli("topics", "paused").stdout)


def await_waiting(fleet, run_id):
    def waits_for():
        return json.loads(fleet.cli("status", run_id, check=False).stdout).get("waits_for")

    until(lambda: waits_for() == "pause", f"{run_id} to wait for the pause")


def test_a_pause_holds_on_every_worker_through_a_kill_and_the_loss_of_redis(fleet):
    fleet.partitions = 3
    fleet.gated_unit("gate")
    topic = fleet.topic("requests")
    workers = [fleet.start(*QUICK_SESSION) for _ in range(3)]
    fleet.send(("k", {"unit": "gate", "run_id": "running"}))
    fleet.await_starts(1)
    order(fleet, "pause", topic, "--reason=drill")
    for worker in workers:
        worker.await_log(f"the topic {topic} is paused by ")

    names = [[f"r{partition}-{n}" for n in range(4)] for partition in range(3)]
    for partition, run_ids in enumerate(names):
        requests = [("k", {"unit": "gate", "run_id": each}) for each in run_ids]
        fleet.send(*requests, partition=partition)
    fleet.send({"unit": "gate", "run_id": "unwanted"})
    fleet.open_gate()
    assert fleet.result("running")["status"] == "succeeded"
    fleet.cli("cancel", "unwanted")
    assert verdict(fleet.result("unwanted")) == ("cancelled", "cancel_requested")

    until(lambda: fleet.stack.admin("committed", topic, fleet.name, 0) == "1", "the commit")
    workers[1].kill()
    fleet.stack.redis("DEL", *fleet.stack.redis("KEYS", f"{fleet.name}:*").split())
    assert f"the topic {topic} is paused by " in fleet.start(*QUICK_SESSION).log()
    for run_ids in names:
        await_waiting(fleet, run_ids[0])
    assert fleet.starts() == ["running"]

    order(fleet, "resume", topic)
    fleet.await_starts(13)
    for run_ids in names:
        assert [each for each in fleet.starts() if each in run_ids] == run_ids


def test_a_copy_on_the_deferred_topic_waits_for_the_pause_of_its_origin(fleet):
    worker = fleet.start()
    fleet.send({"unit": "gate", "run_id": "early"})
    assert fleet.result("early")["reason"] == "unit_not_found"
    worker.stop()
    fleet.gated_unit("gate")
    fleet.open_gate()
    order(fleet, "pause", fleet.topic("requests"))
    fleet.cli("dead", "redrive", "early")
    fleet.start()
    await_waiting(fleet, "early")
    assert fleet.starts() == []

    order(fleet, "resume", fleet.topic("requests"))
    assert fleet.newest_result(2)["run_id"] == "early" and fleet.starts() == ["early"]


def test_orders_are_audited_listed_and_harmless_to_repeat(fleet):
    topic = fleet.topic("requests")
    assert "is not paused" in order(fleet, "resume", topic).stderr
    first = checked("pause", order(fleet, "pause", topic, "--reason=API is down").stdout)
    again = order(fleet, "pause", topic, "--reason=other")
    assert "is paused already" in again.stderr
    assert paused(fleet) == rows(again.stdout) == [first]
    assert (first["topic"], first["reason"]) == (topic, "API is down")

    order(fleet, "resume", topic, "--reason=it is back")
    assert paused(fleet) == []
    assert [checked("pause", each)["paused"] for each in fleet.read("pauses")] == [True, False]
    for event, reason in (("paused", "API is down"), ("resumed", "it is back")):
        [record] = fleet.audit(event)
        assert (record["topic"], record["justification"]) == (topic, reason)
        assert record["operator"] == first["operator"]
    assert fleet.verify()["verified"]


def test_only_a_request_topic_of_the_fleet_can_be_paused(fleet):
    for topic in (fleet.topic("reqeusts"), fleet.topic("results"), fleet.topic("deferred")):
        done = order(fleet, "pause", topic, check=False)
        assert done.returncode == 2 and f"{topic} is not known as a request topic" in done.stderr
        assert "topics create" not in done.stderr
    assert order(fleet, "pause", "no topic", check=False).returncode == 2
    unsigned = fleet.cli("pause", fleet.topic("requests"), check=False)
    assert unsigned.returncode == 2 and "--audit-key" in unsigned.stderr
    assert paused(fleet) == fleet.audit("paused") == []

    orders = fleet.topic("orders")
    policy = "--topics=" + json.dumps({orders: {}})
    fleet.cli("topics", "create", "--partitions=1", policy)
    assert order(fleet, "pause", orders, check=False).returncode == 2
    order(fleet, "pause", orders, policy)
    order(fleet, "resume", orders)
    fleet.start(policy)
    until(lambda: order(fleet, "pause", orders, check=False).returncode == 0, "a worker's offset")
