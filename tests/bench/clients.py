"""Outside clients of a fleet's topics. Runfleet and the consumer peer are both timed by these."""

import contextlib
import json
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from harness import PATIENCE
from work import WrongAnswer

PAUSE_SECONDS = (0.01, 0.03)


def seconds_of(timestamp):
    return datetime.fromisoformat(timestamp).timestamp()


def number_of(result):
    return int(result["run_id"].rpartition("-")[2])


def open_producer(fleet):
    brokers = fleet.env["RUNFLEET_BROKERS"]
    return Producer({"bootstrap.servers": brokers, "linger.ms": 0, "log_level": 3})


def fill(fleet, work, count):
    """Gives every partition the same share."""
    fleet.create_topics()
    brokers = fleet.env["RUNFLEET_BROKERS"]
    producer = Producer({"bootstrap.servers": brokers, "queue.buffering.max.messages": count})
    for n in range(count):
        producer.produce(fleet.topic("requests"), work.request(n), partition=n % fleet.partitions)
    if producer.flush(PATIENCE) > 0:
        raise TimeoutError("Kafka did not take the backlog")


def collect(fleet, count, processes):
    """Waits until kcat has `count` results. Gives that time, and the file that holds them."""
    path = fleet.folder / "results.jsonl"
    argv = [
        *("kcat", "-q", "-C", "-b", fleet.env["RUNFLEET_BROKERS"], "-t", fleet.topic("results")),
        *(f"-c{count}", "-Xfetch.wait.max.ms=50", "-Xfetch.min.bytes=1000000"),
    ]
    with path.open("w") as file, subprocess.Popen(argv, stdout=file) as kcat:
        try:
            size, grown = 0, time.monotonic()
            while kcat.poll() is None:
                time.sleep(0.01)
                if size < (size := path.stat().st_size):
                    grown = time.monotonic()
                has_ended = any(each.poll() is not None for each in processes)
                if has_ended or time.monotonic() - grown > PATIENCE:
                    raise WrongAnswer("the results stopped coming")
            return time.time(), path
        finally:
            kcat.kill()


def open_results(fleet):
    consumer = Consumer(
        {
            "bootstrap.servers": fleet.env["RUNFLEET_BROKERS"],
            "group.id": f"{fleet.name}-client",
            "enable.auto.commit": False,
        }
    )
    topic = fleet.topic("results")
    partitions = consumer.list_topics(topic, PATIENCE).topics[topic].partitions
    consumer.assign([TopicPartition(topic, each, OFFSET_BEGINNING) for each in partitions])
    return contextlib.closing(consumer)


def next_result(consumer):
    message = consumer.poll(PATIENCE)
    if message is None or message.error():
        raise WrongAnswer("no result came")
    return json.loads(message.value())


@contextlib.contextmanager
def conversation(fleet):
    """Gives a function that sends one request and returns the next result."""
    producer = open_producer(fleet)

    def ask(request):
        producer.produce(fleet.topic("requests"), request)
        result = next_result(consumer)
        producer.poll(0)
        return result

    with open_results(fleet) as consumer:
        yield ask


def time_overlapping(fleet, work, count, seconds):
    """As time_each(), but the requests go out over about `seconds`, and none waits for another."""
    producer, pauses, sent = open_producer(fleet), random.Random(0), {}

    def send():
        for n in range(count):
            time.sleep(pauses.uniform(0, 2 * seconds / count))
            sent[n] = time.perf_counter()
            producer.produce(fleet.topic("requests"), work.request(n))

    with open_results(fleet) as consumer, ThreadPoolExecutor() as threads:
        threads.submit(send)
        arrivals = [(next_result(consumer), time.perf_counter()) for _ in range(count)]
    producer.flush(PATIENCE)
    times = [1000 * (moment - sent[number_of(result)]) for result, moment in arrivals]
    return times, [(number_of(result), result) for result, _ in arrivals]


def time_each(ask, numbers):
    """Gives the milliseconds of each call, and its answer. The pauses let the server fall idle,
    and vary, so that no timer of its own keeps step with them."""
    pauses = random.Random(0)
    times, answers = [], []
    for n in numbers:
        time.sleep(pauses.uniform(*PAUSE_SECONDS))
        began = time.perf_counter()
        answers.append((n, ask(n)))
        times.append(1000 * (time.perf_counter() - began))
    return times, answers
