"""Once Kafka has answered, commands wait for it: through a failover, an outage and a quota."""

import json
import signal
import subprocess

import pytest
from harness import BROKERS, Fleet, rows, runfleet, until
from test_secured_kafka import current_librdkafka  # noqa: F401
from waiting import Commands, set_consumer_quota

WAITING = "waiting for Kafka at"


@pytest.fixture
def replicated(cluster, folder):
    fleet = Fleet(cluster, folder)
    runfleet("topics", "create", "--partitions=6", "--replicas=3", env=fleet.env)
    fleet.has_topics = True
    yield fleet
    fleet.close()


def leader_of(fleet, topic):
    metadata = json.loads(fleet.stack.kcat("-LJ", "-t", fleet.topic(topic)))
    return BROKERS[metadata["topics"][0]["partitions"][0]["leader"] - 1]


def test_commands_and_a_starting_worker_outlast_the_death_of_a_broker(replicated):
    fleet = replicated
    fleet.gated_unit("charge", side_effect=True)
    fleet.start("--allow=exec")
    key = f"--key={fleet.key}.pub"
    with Commands(fleet) as start:
        before = start("submit", "charge", "--wait", "--run-id=before")
        fleet.await_starts(1)
        with fleet.stack.without(leader_of(fleet, "control")):
            fleet.open_gate()
            newcomer = fleet.start("--allow=exec", wait=False)
            cancel = start("cancel", "nothing")
            command = start("exec", "echo", "ran")
            others = [
                start("submit", "charge", "--wait"),
                start("status", "before"),
                start("audit", "verify", key),
                start("audit", "reconcile", key),
                start("dead", "list"),
                start("topics", "create", "--replicas=1", f"--fleet={fleet.name}-b"),
            ]
            for each in (before, *others):
                each.expect(0)
            assert command.expect(0).output() == "ran\n"
            assert WAITING in cancel.expect(0).said()
            newcomer.await_log("took ")
    assert len(fleet.starts()) == 2


def test_an_outage_ends_a_wait_only_by_a_signal_or_by_wait_seconds(fleet):
    fleet.gated_unit("charge")
    fleet.start("--allow=exec")
    stubborn = "trap '' TERM; echo up; sleep 600"
    with Commands(fleet) as start:
        patient = start("submit", "charge", "--wait")
        interrupted = start("submit", "charge", "--wait")
        running = start("exec", "--grace-seconds=0", "--", "sh", "-c", stubborn)
        unread = start("exec", "--", "seq", "50000", stdout=subprocess.PIPE)
        fleet.await_starts(2)
        until(running.output, "the run to start")
        unread.process.stdout.read(1)
        # Its request lingers in the client, and so is not sent before Kafka is frozen.
        unsent = [
            start(*words, "-Xlinger.ms=60000") for words in (("exec", "true"), ("submit", "x"))
        ]
        for each in unsent:
            each.await_saying(WAITING)
        bounded = start("submit", "charge", "--wait", "--wait-seconds=5")
        fleet.await_starts(3)

        with fleet.stack.frozen("kafka"):
            for each in (running, unread):
                each.process.terminate()
            for each in (*unsent, interrupted):
                each.process.send_signal(signal.SIGINT)
            assert "--wait-seconds" in bounded.expect(1).said()
            assert "the runs go on" in interrupted.expect(1).said()
            assert "its result has not come" in running.expect(128 + signal.SIGTERM).said()
            unread.expect(-signal.SIGTERM)
            assert "may go on" in unsent[0].expect(128 + signal.SIGINT).said()
            assert "others may have been" in unsent[1].expect(1).said()
            patient.await_saying(WAITING)
        unread.process.stdout.close()
        fleet.open_gate()
        patient.expect(0)


def test_a_consumer_quota_only_slows_a_command_down(fleet):
    """Kafka measures over 11 s. The first megabyte fits the quota, and the rest waits that long."""
    set_consumer_quota(fleet.stack, fleet.name, 120_000)
    worker = fleet.start()
    requests = [{"unit": "absent", "input": {"text": "x" * 30_000}}] * 50
    fleet.send(*requests, options=["-Xbatch.num.messages=1"])
    fleet.results(50)
    worker.stop()
    done = fleet.cli("audit", "reconcile", f"--key={fleet.key}.pub", f"-Xclient.id={fleet.name}")
    assert "a quota throttles us" in done.stderr


@pytest.mark.parametrize(
    "properties",
    ["message.max.bytes=1000000", "message.max.bytes=100000000", "group.protocol=consumer"],
)
def test_commands_take_the_properties_of_workers(fleet, properties, request):
    fleet.unit("echo", ["cat"])
    worker = fleet.start()
    path = fleet.folder / "kafka.properties"
    path.write_text(f"{properties}\nsession.timeout.ms=10000\n")
    if properties.startswith("group"):
        fleet.env.update(request.getfixturevalue("current_librdkafka"))
    [result] = rows(fleet.cli("submit", "echo", "--wait", "-F", path).stdout)
    assert rows(fleet.cli("status", result["run_id"], "-F", path).stdout)[0]["state"] == "finished"
    worker.stop()
    assert json.loads(fleet.cli("top", "-F", path).stdout)["lag"] == 0
    fleet.cli("audit", "reconcile", f"--key={fleet.key}.pub", "-F", path)
