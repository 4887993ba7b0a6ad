"""Schedules on a fleet. The simulator has the races, and test_cron.py the times of ticks."""

import json
import signal
import time
from datetime import datetime

from harness import schema, until, verdict
from publishing import listed

EACH_SECOND = "* * * * * *"
IN_CHARGE = "now fires the fleet's schedules"


def configure(fleet, schedules, **more):
    schema("schedules").validate(schedules)
    path = fleet.folder / "config.yaml"
    path.write_text(json.dumps({"schedules": schedules, **more}))
    return f"--config={path}"


def second_of(text):
    """Takes a tick's time, or its run id."""
    return int(datetime.fromisoformat(text.rpartition("@")[2]).timestamp())


def events(fleet, name, schedule):
    return [each for each in fleet.audit(name) if each["schedule"] == schedule]


def skipped(fleet, schedule, cause):
    return {
        second
        for each in events(fleet, "ticks_skipped", schedule)
        if each["cause"] == cause
        for second in range(second_of(each["first_tick"]), second_of(each["last_tick"]) + 1)
    }


def reconciles(fleet, config):
    [*_, summary] = listed(fleet, "audit", "reconcile", f"--key={fleet.key}.pub", config)
    return summary["reconciled"]


def await_tick_after_now(fleet):
    now = time.time()
    until(lambda: any(second_of(each) > now for each in fleet.starts()), "a new tick")


def test_each_tick_runs_once_on_three_workers_while_they_and_redis_fail(fleet):
    fleet.partitions = 3
    fleet.unit("note", 'echo "$RUNFLEET_RUN_ID" >>/shared/starts; echo {}')
    beat = {"cron": EACH_SECOND, "request": {"unit": "note"}, "overlap": "queue", "missed": "all"}
    config = configure(fleet, {"beat": beat})
    workers = [fleet.start(config, "--lease-seconds=3") for _ in range(3)]

    def take_worker_in_charge():
        await_tick_after_now(fleet)
        name = max(fleet.audit("tick_fired"), key=lambda each: each["time"])["worker"]
        return next(each for each in workers if each.name == name)

    take_worker_in_charge().kill()
    frozen = take_worker_in_charge()
    frozen.process.send_signal(signal.SIGSTOP)
    await_tick_after_now(fleet)
    fleet.stack.redis("DEL", *fleet.stack.redis("--scan", "--pattern", f"{fleet.name}:*").split())
    frozen.process.send_signal(signal.SIGCONT)
    await_tick_after_now(fleet)
    fleet.stop_workers()

    starts = [second_of(each) for each in fleet.starts()]
    assert len(starts) == len(set(starts))
    [begin] = {second_of(each["since"]) for each in events(fleet, "schedule_changed", "beat")}
    lost = {second_of(each["run_id"]) for each in fleet.results() if each["status"] == "ambiguous"}
    assert set(range(begin + 1, max(starts))) <= set(starts) | lost
    assert min(starts) > begin and len(lost) <= 3
    assert not fleet.audit("ticks_skipped")
    assert reconciles(fleet, config)


def test_a_tick_is_skipped_while_the_last_runs_and_the_newest_missed_is_made_up(fleet):
    fleet.gated_unit("slow")
    config = configure(fleet, {"slow": {"cron": EACH_SECOND, "request": {"unit": "slow"}}})
    worker = fleet.start(config)
    [first] = fleet.await_starts(1)
    until(lambda: len(skipped(fleet, "slow", "overlap")) >= 2, "two skipped ticks")
    assert fleet.starts() == [first]
    assert listed(fleet, "status", first)[0]["state"] == "running"
    fleet.open_gate()
    fleet.await_starts(2)
    worker.stop()

    # One line fires only during the outage. It is new to the fleet, and so makes up nothing.
    stopped = int(time.time())
    past = {"cron": f"{(stopped + 1) % 60} {time.gmtime(stopped + 1).tm_min} * * * *"}
    schedules = json.loads((fleet.folder / "config.yaml").read_text())["schedules"]
    configure(fleet, {**schedules, "new": {**past, "request": {"unit": "slow"}}})
    time.sleep(2)
    worker = fleet.start(config)
    await_tick_after_now(fleet)
    worker.stop()

    fired = {second_of(each["tick"]) for each in events(fleet, "tick_fired", "slow")}
    missed, overlapped = (skipped(fleet, "slow", cause) for cause in ("missed", "overlap"))
    assert stopped + 1 in missed
    assert sorted([*fired, *missed, *overlapped]) == list(
        range(min(fired), max(fired | overlapped) + 1)
    )
    assert events(fleet, "schedule_changed", "new") and not events(fleet, "tick_fired", "new")
    assert listed(fleet, "status", first)[0]["status"] == "succeeded"
    assert reconciles(fleet, config)


def test_a_tick_of_a_bound_topic_knows_its_time_and_is_retried_and_sighup_replaces_it(fleet):
    script = (
        '[ "$RUNFLEET_ATTEMPT" = 2 ] && echo "{\\"tick\\": \\"$RUNFLEET_TICK\\", \\"in\\": $(cat)}"'
    )
    fleet.unit("flaky", script, extras={"retry": {"max_attempts": 2, "backoff_seconds": 0.05}})
    orders = fleet.topic("orders")
    policy = {"unit": "flaky", "start": "earliest", "mounts": [f"{fleet.shared}:rw"]}
    policy |= {"when": {"/kind": "order"}, "input_from": "/body", "delay_seconds": 3600}
    topics = {orders: policy}
    config = configure(fleet, {}, topics=topics)
    fleet.cli("topics", "create", "--partitions=1", config)
    worker = fleet.start(config)

    def reload(name):
        sweep = {"cron": EACH_SECOND, "topic": orders, "request": {"input": {"name": name}}}
        configure(fleet, {name: sweep}, topics=topics)
        worker.process.send_signal(signal.SIGHUP)
        return until(
            lambda: [each for each in fleet.results() if each["labels"]["schedule"] == name], name
        )[0]

    assert IN_CHARGE not in worker.log()
    result = reload("first")
    tick = result["labels"]["tick"]
    assert (verdict(result), result["attempt"]) == (("succeeded", None), 2)
    assert (result["run_id"], result["source"]["topic"]) == (f"first@{tick}", orders)
    assert result["output"] == {"tick": tick, "in": {"name": "first"}}

    assert reload("second")["output"]["in"] == {"name": "second"}
    worker.stop()
    [added, removed] = events(fleet, "schedule_changed", "first")
    assert (added["cron"], removed["cron"]) == (EACH_SECOND, None)
    assert max(each["tick"] for each in events(fleet, "tick_fired", "first")) <= removed["since"]
    assert fleet.read("orders") == []
    assert reconciles(fleet, config)


def test_only_a_worker_with_schedules_needs_their_topic(fleet):
    fleet.unit("cat", ["cat"])
    fleet.create_topics()
    fleet.stack.delete_topic(fleet.topic("schedules"))
    config = configure(fleet, {"nightly": {"cron": "@daily", "request": {"unit": "cat"}}})
    refused = fleet.start(config, wait=False)
    fleet.start()
    assert verdict(fleet.ask({"unit": "cat"})) == ("succeeded", None)
    assert "topics create" in refused.await_log(fleet.topic("schedules"))
    assert refused.process.wait() != 0
