"""What Runfleet is compared with. Each peer has a few settings, of which a trial picks the best."""

import contextlib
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
from harness import PATIENCE, until
from work import BWRAP, WrongAnswer

CORES = len(os.sched_getaffinity(0))
HERE = Path(__file__).parent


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


def celery_worker(folder, setting):
    pool, concurrency, prefetch = setting
    argv = [
        *(sys.executable, HERE / "celery_app.py", "worker", "--loglevel=error", f"--pool={pool}"),
        *(f"--concurrency={concurrency}", f"--prefetch-multiplier={prefetch}"),
        *("--without-gossip", "--without-mingle", "--without-heartbeat"),
    ]
    return running(argv, folder, env={**os.environ, "BENCH_REDIS_SOCKET": f"{folder}/redis.sock"})


def drain_celery(bench, work, count, setting):
    folder = bench.new_folder()
    # Celery's own client would subscribe to every result, and take CPU from the worker.
    with celery_client(folder, has_results=False) as (app, store):
        for n in range(count):
            app.send_task("sandboxed", (work.name, {"n": n}), task_id=str(n))
        keys = [f"celery-task-meta-{n}" for n in range(count)]
        with celery_worker(folder, setting) as worker:
            until(lambda: store.exists(keys[-1]) or worker.poll() is not None, "Celery's last task")
            if worker.poll() is not None:
                raise WrongAnswer("Celery's worker has ended")
            until(lambda: store.exists(*keys) == count, "Celery's results")
            ended = time.time()
        results = [json.loads(text)["result"] for text in store.mget(keys)]
    work.check("Celery", enumerate(result.get("output") for result in results), range(count))
    return count / (ended - min(result["began"] for result in results))


def celery_latencies(bench, work, count, setting):
    folder = bench.new_folder()
    with celery_client(folder) as (app, _), celery_worker(folder, setting):

        def ask(n):
            return app.send_task("sandboxed", (work.name, {"n": n})).get(PATIENCE)["output"]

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


CELERY = Peer(
    "Celery with bubblewrap",
    drain_celery,
    {
        f"{pool}, {factor * CORES} at once, prefetch {prefetch}": (pool, factor * CORES, prefetch)
        for pool, factor, prefetch in [
            ("prefork", 1, 64),
            ("prefork", 2, 64),
            ("prefork", 4, 64),
            ("threads", 2, 0),
            ("threads", 4, 0),
        ]
    },
)
CONSUMER = Peer("confluent-kafka with bubblewrap", drain_consumer, at_once(2, 4))
BWRAP_LOOP = Peer("A bare bubblewrap loop", lambda *a: shell_loops(*a, BWRAP), at_once(1, 2, 4))
DOCKER = Peer("A loop of docker run", docker_loops, at_once(1, 2))
SPAWNING = Peer("Bare spawning, no sandbox", shell_loops, at_once(1, 2))
