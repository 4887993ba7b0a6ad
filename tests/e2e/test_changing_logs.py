"""Logs that are made anew, cut short, or have holes, and offsets that Kafka or Redis forgets."""

import contextlib
import json
import signal
import time

import pytest
from harness import PATIENCE, lines, rows, until, write_files, write_unit
from test_secured_kafka import current_librdkafka  # noqa: F401


def echoes(prefix, count):
    return [{"unit": "echo", "input": {"is": f"{prefix}{n}"}} for n in range(count)]


def events(prefix, count):
    return [request["input"] for request in echoes(prefix, count)]


def names(prefix, count):
    return [event["is"] for event in events(prefix, count)]


def outputs(fleet):
    return sorted(json.loads(text)["output"]["is"] for text in fleet.read("results"))


def await_outputs(fleet, wanted):
    until(lambda: set(wanted) <= set(outputs(fleet)), f"the results up to {wanted[-1]}")


def committed(fleet, topic="requests"):
    return int(fleet.stack.admin("committed", fleet.topic(topic), fleet.name))


def position(fleet, topic="requests"):
    text = fleet.stack.redis("HGET", f"{fleet.name}:positions:{fleet.topic(topic)}", "0")
    return json.loads(text or "{}")


def empty_redis(fleet):
    """Of what the fleet knows of its logs."""
    for kind in ("positions", "origin", "legacy"):
        for key in lines(fleet.stack.redis("KEYS", f"{fleet.name}:{kind}:*")):
            fleet.stack.redis("DEL", key)


def bind_latest(fleet):
    """The topic `events`, with a history of 20 records."""
    topic = fleet.topic("events")
    fleet.stack.admin("create", topic)
    fleet.send(*events("history", 19), topic="events")
    fleet.send(*events("last of history", 1), topic="events")
    settings = {"topics": {topic: {"unit": "echo", "start": "latest"}}}
    write_files(fleet.folder, {"bound.yaml": settings})
    return f"--config={fleet.folder}/bound.yaml"


@contextlib.contextmanager
def frozen(worker, least_seconds=1.5):
    worker.process.send_signal(signal.SIGSTOP)
    end = time.monotonic() + least_seconds
    yield
    time.sleep(max(0, end - time.monotonic()))
    worker.process.send_signal(signal.SIGCONT)


@pytest.fixture(autouse=True)
def echo(fleet):
    write_unit(fleet.units, "echo", ["cat"], side_effect=False)


# The group must not expel a frozen worker, which would start afresh.
PATIENT = "-Xsession.timeout.ms=45000"


@pytest.mark.parametrize("state", ["serving", "frozen", "down", "current librdkafka"])
def test_a_topic_that_is_made_anew_and_grows_past_the_old_offset_loses_nothing(
    fleet, state, request
):
    env = request.getfixturevalue("current_librdkafka") if "current" in state else {}
    worker = fleet.start(PATIENT, env=env)
    fleet.send(*echoes("old", 30))
    fleet.results(30)
    if state == "down":
        worker.stop()
    with frozen(worker) if state == "frozen" else contextlib.nullcontext():
        fleet.stack.admin("recreate", fleet.topic("requests"))
        fleet.send(*echoes("new", 90))
    if state == "down":
        worker = fleet.start()

    await_outputs(fleet, names("new", 90))
    worker.stop()
    assert outputs(fleet) == sorted(names("old", 30) + names("new", 90))
    assert "no longer has the records" in worker.log()
    assert committed(fleet) == 90
    assert not fleet.audit("offsets_expired")
    report = rows(fleet.cli("audit", "reconcile", f"--key={fleet.key}.pub", "--json").stdout)
    assert report[-1]["reconciled"]


def test_a_topic_that_is_made_anew_during_a_short_freeze_loses_nothing(fleet):
    """Neither a failed fetch nor a missed timer shows it."""
    worker = fleet.start(PATIENT)
    fleet.send(*echoes("old", 3))
    fleet.results(3)
    with frozen(worker, least_seconds=0.4):  # Just past STALL_MS.
        fleet.stack.delete_topic(fleet.topic("requests"))
        fleet.cli("topics", "create", "--partitions=1")
        fleet.send(*echoes("new", 9))
    await_outputs(fleet, names("new", 9))


@pytest.mark.parametrize("session_ms", [2000, 45000], ids=["expelled", "kept"])
def test_a_topic_that_is_made_anew_and_only_reaches_the_old_offset_has_no_lag(fleet, session_ms):
    """Kafka drops the offset with the topic, but librdkafka remembers that it has committed it."""
    worker = fleet.start(f"-Xsession.timeout.ms={session_ms}")
    fleet.send(*echoes("old", 2))
    until(lambda: committed(fleet) == 2, "the old offset")
    with frozen(worker):
        fleet.stack.admin("recreate", fleet.topic("requests"))
        fleet.send(*echoes("new", 2))
        until(lambda: committed(fleet) == -1, "Kafka to drop the offset")
        members = "0" if session_ms == 2000 else "1"
        until(lambda: fleet.stack.admin("members", fleet.name) == members, f"{members} members")
    await_outputs(fleet, names("new", 2))
    until(lambda: committed(fleet) == 2, "the new offset")


def test_a_topic_of_many_partitions_that_is_made_anew_at_the_old_lengths_loses_nothing(fleet):
    """They seem to have nothing new, so they are checked only a few at a time."""
    fleet.partitions = 100
    worker = fleet.start(PATIENT)
    fleet.send(*echoes("old", 2), partition=99)
    fleet.results(2)
    with frozen(worker):
        fleet.stack.delete_topic(fleet.topic("requests"))
        fleet.cli("topics", "create", "--partitions=100")
        fleet.send(*echoes("new", 2), partition=99)
    await_outputs(fleet, names("new", 2))


def test_a_topic_that_is_made_anew_under_a_paused_partition_loses_nothing(fleet):
    fleet.gated_unit("gate")
    fleet.start("--window=4", "--slots=2")
    fleet.send(*[{"unit": "gate", "run_id": f"old{n}"} for n in range(6)])
    fleet.await_starts(2)
    fleet.stack.admin("recreate", fleet.topic("requests"))
    fleet.send(*[{"unit": "echo", "run_id": f"new{n}"} for n in range(12)])
    fleet.open_gate()
    until(lambda: {f"new{n}" for n in range(12)} <= set(fleet.results_by_id()), "the new results")


@pytest.mark.parametrize("state", ["frozen", "down"])
def test_a_latest_topic_that_is_made_anew_runs_all_its_new_records(fleet, state):
    config = bind_latest(fleet)
    worker = fleet.start(config, PATIENT)
    until(lambda: position(fleet, "events").get("samples"), "a sample of the history")
    if state == "down":
        worker.stop()
        empty_redis(fleet)
    with frozen(worker) if state == "frozen" else contextlib.nullcontext():
        fleet.stack.admin("recreate", fleet.topic("events"))
        fleet.send(*events("new", 25), topic="events")
    if state == "down":
        fleet.start(config)
    await_outputs(fleet, names("new", 25))
    assert outputs(fleet) == sorted(names("new", 25))


def segment(fleet, topic):
    [path] = fleet.stack.folder.glob(f"**/{fleet.topic(topic)}-0/*.log")
    return path


def cut_last_batch(path):
    """A batch starts with its offset in 8 bytes, and the length of its rest in 4."""
    log, start, end = path.read_bytes(), 0, 0
    while end < len(log):
        start, end = end, end + 12 + int.from_bytes(log[end + 8 : end + 12])
    path.write_bytes(log[:start])


def test_a_log_that_loses_its_tail_is_read_from_there_and_history_never_runs(fleet):
    """The requests grow past their old end, and the events stay short of theirs."""
    worker = fleet.start(bind_latest(fleet), PATIENT)
    fleet.send(*echoes("kept", 10))
    fleet.send(*echoes("lost", 5))
    fleet.results(15)
    until(lambda: position(fleet).get("finished") == 15, "the position")
    with frozen(worker):
        with fleet.stack.without("kafka"):
            cut_last_batch(segment(fleet, "requests"))
            cut_last_batch(segment(fleet, "events"))
        fleet.send(*echoes("new", 8))
    await_outputs(fleet, names("new", 8))
    worker.await_log("events partition 0 no longer has")
    until(lambda: committed(fleet, "events") == 19, "the offset to go back")

    fleet.send(*events("event", 1), topic="events")
    await_outputs(fleet, ["event0"])
    assert outputs(fleet) == sorted(
        names("kept", 10) + names("lost", 5) + names("new", 8) + ["event0"]
    )


@contextlib.contextmanager
def transactions(fleet):
    with fleet.stack.java("Admin.java", fleet.topic("requests")) as producer:

        def do(*steps):
            for step in steps:
                line = step if isinstance(step, str) else json.dumps(step)
                print(line, file=producer.stdin, flush=True)
                assert producer.stdout.readline().strip() == line

        yield do
        producer.stdin.close()
        assert producer.wait(PATIENCE) == 0


def test_markers_and_aborted_records_leave_no_lag_and_an_open_transaction_is_not_passed(fleet):
    worker = fleet.start()
    with transactions(fleet) as do:
        do(*echoes("first", 2), "commit", *echoes("aborted", 3), "abort", *echoes("open", 1))
        fleet.send(*echoes("behind", 1))
        until(lambda: position(fleet).get("finished") == 7, "the markers to be passed")
        worker.stop()
        assert committed(fleet) == 7
        assert outputs(fleet) == names("first", 2)
        do("commit")

    worker = fleet.start()
    until(lambda: position(fleet).get("finished") == 10, "the last marker to be passed")
    worker.stop()
    assert committed(fleet) == 10
    fleet.stack.admin("delete-before", fleet.topic("requests"), "10")
    fleet.send(*echoes("later", 1))
    fleet.start()
    await_outputs(fleet, ["later0"])
    assert outputs(fleet) == ["behind0", "first0", "first1", "later0", "open0"]
    assert not fleet.audit("offsets_expired")


def test_offsets_that_kafka_has_forgotten_run_nothing_again_and_give_no_false_record(fleet):
    config = bind_latest(fleet)
    worker = fleet.start(config)
    fleet.send(*echoes("old", 6))
    fleet.send(*events("early", 2), topic="events")
    fleet.results(8)
    worker.stop()
    fleet.stack.admin("forget", fleet.name)
    fleet.stack.admin("delete-before", fleet.topic("requests"), "3")
    fleet.send(*echoes("new", 1))
    fleet.send(*events("late", 1), topic="events")

    worker = fleet.start(config)
    await_outputs(fleet, ["new0", "late0"])
    worker.stop()
    assert outputs(fleet) == sorted([*names("old", 6), "early0", "early1", "new0", "late0"])

    # Without Redis too, what has run may run again. But nothing is skipped, and no history runs.
    fleet.stack.admin("forget", fleet.name)
    empty_redis(fleet)
    fleet.send(*events("while down", 1), topic="events")
    worker = fleet.start(config)
    await_outputs(fleet, ["while down0"])
    worker.stop()
    assert not [name for name in outputs(fleet) if "history" in name]
    assert not fleet.audit("offsets_expired")


def test_a_position_that_is_stale_or_damaged_skips_and_repeats_nothing(fleet):
    key = f"{fleet.name}:positions:{fleet.topic('requests')}"
    stale = None
    for turn in "abc":
        worker = fleet.start()
        fleet.send(*echoes(turn, 3))
        await_outputs(fleet, names(turn, 3))
        worker.stop()
        stale = stale or json.dumps(position(fleet))
        fleet.stack.redis("HSET", key, "0", stale if turn == "b" else stale[:-9])
    assert outputs(fleet) == [name for turn in "abc" for name in names(turn, 3)]


def test_an_added_partition_is_served_within_30_seconds(fleet):
    fleet.start()
    fleet.stack.admin("grow", fleet.topic("requests"), "2")
    began = time.monotonic()
    fleet.send(*echoes("added", 1), partition=1)
    await_outputs(fleet, ["added0"])
    assert time.monotonic() - began < 30


@pytest.mark.parametrize("line", ["message.max.bytes=1000000", "group.protocol=consumer"])
def test_one_file_of_properties_serves_workers_and_commands(fleet, line, request):
    env = request.getfixturevalue("current_librdkafka") if "protocol" in line else {}
    write_files(fleet.folder, {"kafka.properties": f"{line}\n"})
    fleet.env.update(env, RUNFLEET_KAFKA_CONFIG=str(fleet.folder / "kafka.properties"))
    first = fleet.start()
    assert fleet.ask(echoes("one", 1)[0])["worker"] == "worker-0"
    fleet.start(wait=False).await_log("serves")
    first.stop()
    assert fleet.ask(echoes("two", 1)[0])["worker"] == "worker-1"
    fleet.cli("audit", "reconcile", f"--key={fleet.key}.pub")
    assert len(fleet.results()) == 2
