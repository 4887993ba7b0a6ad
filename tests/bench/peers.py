"""What Runfleet is compared with. Each peer has a few settings, of which a trial picks the best."""

import contextlib
import functools
import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import celery_app
import clients
import engines
import redis
import rows
from harness import PATIENCE, until
from work import BWRAP, WrongAnswer

CORES = len(os.sched_getaffinity(0))
HERE = Path(__file__).parent
CELERY_QUEUE = "celery"


@dataclass(frozen=True)
class Peer:
    label: str
    measure: Callable  # Takes the bench, the work, a count and a setting, and gives runs a second.
    settings: dict  # By their descriptions.


@contextlib.contextmanager
def running(argv, folder, **options):
    with (folder / "peer.log").open("a") as log:
        process = subprocess.Popen(
            argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **options
        )
    try:
        yield process
    finally:
        process.terminate()
        process.wait()


@contextlib.contextmanager
def celery_client(folder, has_results=True):
    """Celery gets the fastest Redis there is: its own, on a Unix socket, that stores nothing."""
    socket = folder / "redis.sock"
    with running(["redis-server", "--port", "0", "--unixsocket", socket, "--save", ""], folder):
        until(socket.exists, "Celery's Redis")
        with celery_app.connect(socket, has_results) as app:
            yield app, redis.Redis(unix_socket_path=str(socket))


@contextlib.contextmanager
def celery_workers(folder, store, work, setting):
    """Gives the workers' processes, once all of them wait for tasks."""
    workers, pool, concurrency, prefetch = setting
    argv = [
        *(sys.executable, HERE / "celery_app.py", work.name, "worker", "--loglevel=error"),
        *(f"--pool={pool}", f"--concurrency={concurrency}", f"--prefetch-multiplier={prefetch}"),
        *("--without-gossip", "--without-mingle", "--without-heartbeat"),
    ]
    places = {"BENCH_REDIS_SOCKET": f"{folder}/redis.sock", "BENCH_ROWS": f"{folder}/{rows.FILE}"}
    with contextlib.ExitStack() as stack:
        processes = [
            stack.enter_context(running([*argv, f"-nw{n}"], folder, env=os.environ | places))
            for n in range(workers)
        ]
        await_celery(processes, lambda: store.info("clients")["blocked_clients"] == workers)
        yield processes


def await_celery(processes, condition):
    until(lambda: condition() or any(each.poll() is not None for each in processes), "Celery")
    if not condition():
        raise WrongAnswer("a Celery worker has ended")


@functools.cache
def celery_tasks(bench, count):
    """The messages of a backlog, as Celery's client writes them, which takes long."""
    with celery_client(bench.new_folder(), has_results=False) as (app, store):
        for n in range(count):
            app.send_task("task", ({"n": n},), task_id=str(n))
        return store.lrange(CELERY_QUEUE, 0, -1)


def drain_celery(bench, work, count, setting):
    """Celery's own client would subscribe to every result, and take CPU from the workers."""
    folder, tasks = bench.new_folder(), celery_tasks(bench, count)
    keys = [f"celery-task-meta-{n}" for n in range(count)]
    if work.stores_rows:
        rows.create(folder)
    with celery_client(folder) as (_, store):
        with celery_workers(folder, store, work, setting) as workers:
            store.rpush(CELERY_QUEUE, *tasks)
            await_celery(workers, lambda: store.exists(keys[-1]) and store.exists(*keys) == count)
            ended = time.time()
        results = [json.loads(text)["result"] for text in store.mget(keys)]
    work.check("Celery", enumerate(result.get("output") for result in results), range(count))
    if work.stores_rows:
        work.check("Celery's table", rows.read(folder), range(count))
    return count / (ended - min(result["began"] for result in results))


def celery_latencies(bench, work, count, setting):
    folder = bench.new_folder()
    with celery_client(folder) as (app, store), celery_workers(folder, store, work, setting):

        def ask(n):
            return app.send_task("task", ({"n": n},)).get(PATIENCE)["output"]

        times, outputs = clients.time_each(ask, range(count))
    work.check("Celery", outputs, range(count))
    return times


def drain_consumer(bench, work, count, threads):
    fleet = bench.new_fleet()
    clients.fill(fleet, work, count)
    arguments = (fleet.env["RUNFLEET_BROKERS"], fleet.name, work.name, str(threads))
    with running([sys.executable, HERE / "consumer.py", *arguments], fleet.folder) as process:
        ended, path = clients.collect(fleet, count, [process])
    results = [json.loads(line) for line in path.read_text().splitlines()]
    outputs = [(clients.number_of(result), result["output"]) for result in results]
    work.check("The consumer", outputs, range(count))
    return count / (ended - clients.seconds_of(min(each["received_at"] for each in results)))


def shell_loops(bench, work, count, at_once, wrapper=()):
    """No queue and no results: only shells that start one command after another."""
    folder = bench.new_folder()
    (folder / "input").write_text('{"n": 21}\n')
    each = max(count // at_once, 1)
    command = shlex.join(map(str, [*wrapper, *work.argv]))
    script = f"i=0; while [ $((i += 1)) -le {each} ]; do {command} <input; done"
    began = time.monotonic()
    loops = [
        subprocess.Popen(["/bin/sh", "-c", script], cwd=folder, stdout=subprocess.PIPE, env={})
        for _ in range(at_once)
    ]
    answers = {loop.communicate()[0] for loop in loops}
    rate = each * at_once / (time.monotonic() - began)
    if answers != {b'{"n": %d}\n' % work.answer(21) * each}:
        raise WrongAnswer(f"a loop of `{command}` gave wrong answers")
    return rate


def docker_loops(bench, work, count, at_once):
    """Without a network, which is the fastest, and what the others have too."""
    docker = (shutil.which("docker"), f"--host={bench.docker.url}", "run", "--rm", "-i")
    flags = ("--network=none", "--log-driver=none", "--pull=never")
    return shell_loops(bench, work, count, at_once, [*docker, *flags, engines.IMAGE])


def at_once(*factors):
    return {f"{factor * CORES} at once": factor * CORES for factor in factors}


def celery_settings(*settings):
    """Each is the number of workers, their pool, its size, and the prefetch multiplier."""
    return {"{} x {} of {}, prefetch {}".format(*each): each for each in settings}


CELERY = Peer(
    "Celery with bubblewrap",
    drain_celery,
    celery_settings(
        *((1, "prefork", factor * CORES, 64) for factor in (1, 2)),
        *((1, "threads", factor * CORES, 0) for factor in (2, 4)),
        (2 * CORES, "solo", 1, 64),
    ),
)
BARE_CELERY = Peer(
    "Celery, no sandbox",
    drain_celery,
    celery_settings(
        (CORES, "solo", 1, 64),
        (2 * CORES, "solo", 1, 64),
        (1, "prefork", CORES, 64),
        (CORES, "prefork", 1, 64),
    ),
)
CONSUMER = Peer("confluent-kafka with bubblewrap", drain_consumer, at_once(2, 4))
BWRAP_LOOP = Peer("A bare bubblewrap loop", lambda *a: shell_loops(*a, BWRAP), at_once(1, 2, 4))
DOCKER = Peer("A loop of docker run", docker_loops, at_once(1, 2))
SPAWNING = Peer("Bare spawning, no sandbox", shell_loops, at_once(1, 2))
