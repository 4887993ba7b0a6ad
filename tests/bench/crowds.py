"""The part in which one key waits with a great many records."""

import json
import time

import clients
import meters
import ours
from figures import Figure, Table, Target
from harness import PATIENCE, write_unit
from work import CAT, WrongAnswer


def send_crowd(fleet, count):
    producer = clients.open_producer(fleet)
    slow = json.dumps({"unit": "slow"})
    for n in range(count):
        producer.produce(fleet.topic("requests"), slow, "hot")
        if n % 50_000 == 0:
            producer.flush(PATIENCE)
    if producer.flush(PATIENCE) > 0:
        raise TimeoutError("Kafka did not take the backlog")


def pass_crowd(bench, count):
    """The worker starts once the backlog is there, so it has to read all of it."""
    fleet = bench.new_fleet(1)
    fleet.create_topics()
    write_unit(fleet.units, "slow", ["sh", "-c", "sleep 1; echo {}"], side_effect=False)
    send_crowd(fleet, count)
    fleet.send(("cold", CAT.request(0)))
    began = time.time()
    with ours.serving(fleet, CAT) as [worker]:
        result = fleet.result(json.loads(CAT.request(0))["run_id"])
        seconds = time.time() - began
        memory_mb = meters.peak_memory_mb(worker.process.pid)
    if result["output"] != {"n": 0} or result["source"]["offset"] != count:
        raise WrongAnswer(f"Runfleet answered {result}")
    return seconds, memory_mb


def crowd(bench):
    """a key behind 100,000 waiting records of another"""
    count = 5000 if bench.is_quick else 100_000
    seconds, megabytes = zip(*(pass_crowd(bench, count) for _ in range(bench.rounds)), strict=True)
    figures = [
        Figure("From the worker's start to the answer", "s", list(seconds)),
        Figure("Memory of worker and launcher", "MB", list(megabytes)),
    ]
    targets = [
        Target(f"A key behind {count:,} waiting records", max(seconds), " s", most=5),
        Target("Memory with those waiting", max(megabytes), " MB", most=96),
    ]
    method = f"One partition holds {count:,} one-second runs of one key, and then another key."
    return [Table("Behind a crowd", method, figures, targets)]
