"""The part in which two tenants share a worker."""

import json
import statistics
import time

import clients
import ours
from figures import Figure, Table, Target
from harness import until, write_unit
from peers import CORES
from work import CAT, WrongAnswer, nap

FLOOD = nap(1)
DEFAULT_SLOTS = 4 * CORES
ROUND_SECONDS = 8


def flood(fleet, count):
    producer = clients.open_producer(fleet)
    for n in range(count):
        producer.produce(fleet.topic("flood"), FLOOD.request(n), partition=n % fleet.partitions)
    producer.flush()


def check_flood(fleet, began, ended):
    """A flood that left slots free would prove nothing."""
    results = fleet.results(topic="flood-results")
    for result in results:
        if ours.output_of(FLOOD, result) != {"n": clients.number_of(result)}:
            raise WrongAnswer(f"Runfleet answered {result}")
    finished = [clients.seconds_of(result["finished_at"]) for result in results]
    rate = sum(began <= each <= ended for each in finished) / (ended - began)
    if rate < 0.75 * DEFAULT_SLOTS:
        raise WrongAnswer(f"the flood kept only {rate:.1f} of {DEFAULT_SLOTS} slots busy")


def quiet_latencies(bench, count):
    fleet = bench.new_fleet()
    policy = {"tenant": "flood", "results_topic": fleet.topic("flood-results")}
    topics = f"--topics={json.dumps({fleet.topic('flood'): policy})}"
    fleet.cli("topics", "create", f"--partitions={fleet.partitions}", topics)
    write_unit(fleet.units, FLOOD.name, FLOOD.argv, side_effect=False)
    flood(fleet, 10 * ROUND_SECONDS * DEFAULT_SLOTS)
    with ours.serving(fleet, CAT, topics, topics=2):
        until(lambda: fleet.read("flood-results"), "the flood's first result")
        began = time.time()
        times, results = clients.time_overlapping(fleet, CAT, count, ROUND_SECONDS)
        ended = time.time()
    CAT.check("Runfleet", [(n, ours.output_of(CAT, each)) for n, each in results], range(count))
    check_flood(fleet, began, ended)
    return times


def fairness(bench):
    """a quiet tenant's latency beside a flood of one-second runs"""
    count = 20 if bench.is_quick else 100
    p50, p99 = (Figure(f"The quiet tenant's {name}", "ms", []) for name in ("p50", "p99"))
    for _ in range(bench.rounds):
        percentiles = statistics.quantiles(quiet_latencies(bench, count), n=100, method="inclusive")
        p50.rounds.append(percentiles[49])
        p99.rounds.append(percentiles[98])
    label = "A quiet tenant's p99 beside a flood of `sleep 1`"
    target = Target(label, p99.median, " ms", most=1500, rounds=p99.rounds)
    method = (
        f"One worker with default settings, whose {DEFAULT_SLOTS} slots another tenant keeps full "
        f"from 48 partitions. {count} runs of `cat` in {ROUND_SECONDS} s, from sending to result."
    )
    return [Table("A quiet tenant beside a flood", method, [p50, p99], [target])]
