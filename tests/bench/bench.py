"""A backlog of `cat` runs through Kafka, the sandbox and the audit trail, against a bare loop of
bubblewrap on the same cores. The rounds take turns, and every answer is checked."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

import trail
from harness import Fleet, Stack, write_unit

ROUNDS = 3
BACKLOG = 8000
LOOP_RUNS = 1200
TARGET = 1.5
CORES = len(os.sched_getaffinity(0))
BWRAP = (
    "bwrap --unshare-all --die-with-parent --ro-bind /usr /usr --symlink usr/lib /lib "
    "--symlink usr/lib64 /lib64 --proc /proc --dev /dev --tmpfs /tmp /usr/bin/cat"
)


def time_fleet(stack, folder):
    """From the first run's start to the moment when an outside client has the last result."""
    folder.mkdir()
    fleet = Fleet(stack, folder, partitions=48)
    write_unit(fleet.units, "cat", ["cat"])
    requests = "".join(f'{{"unit":"cat","input":{{"n":{n}}}}}\n' for n in range(BACKLOG))
    fleet.cli("submit", "--file=-", stdin=requests)
    worker = fleet.start(wait=False)
    try:
        read = ("-C", "-t", fleet.topic("results"), "-c", BACKLOG, "-Xfetch.wait.max.ms=100")
        text = stack.kcat(*read, "-Xfetch.min.bytes=1000000")
        ended = time.time()
    finally:
        worker.stop()

    results = [json.loads(line) for line in text.splitlines()]
    if sorted(result["output"]["n"] for result in results) != list(range(BACKLOG)):
        sys.exit("bench: the results are wrong")
    if len(fleet.read("audit")) < BACKLOG or not fleet.verify()["verified"]:
        sys.exit("bench: the audit trail does not verify")
    began = datetime.fromisoformat(min(result["received_at"] for result in results)).timestamp()
    return BACKLOG / (ended - began), fleet


def time_loop(folder, at_once):
    (folder / "input").write_text('{"n": 1}\n')
    each = LOOP_RUNS // at_once
    script = f"i=0; while [ $((i += 1)) -le {each} ]; do {BWRAP} <input; done"
    began = time.monotonic()
    loops = [
        subprocess.Popen(["sh", "-c", script], cwd=folder, stdout=subprocess.PIPE, text=True)
        for _ in range(at_once)
    ]
    answers = [loop.communicate()[0] for loop in loops]
    rate = each * at_once / (time.monotonic() - began)
    if set(answers) != {'{"n": 1}\n' * each}:
        sys.exit("bench: the loop's answers are wrong")
    return rate


def show(name, rates):
    median = statistics.median(rates)
    print(f"{name:44}{median:6.0f} runs/s   ({min(rates):.0f} to {max(rates):.0f})")
    return median


def main():
    folder = Path(tempfile.mkdtemp(prefix="runfleet-bench.", dir="/var/tmp"))
    stack = Stack(folder / "stack")
    fleet, loops = [], {at_once: [] for at_once in (CORES, 2 * CORES, 4 * CORES)}
    try:
        stack.up()
        for number in range(ROUNDS):
            rate, last = time_fleet(stack, folder / f"round{number}")
            fleet.append(rate)
            for at_once, rates in loops.items():
                rates.append(time_loop(folder, at_once))
        is_verify_fit = trail.measure(last, ROUNDS)
    finally:
        stack.down()
        shutil.rmtree(folder)

    print(f"{CORES} cores, shared with Kafka and Redis; the median of {ROUNDS} rounds")
    ours = show(f"Runfleet, a backlog of {BACKLOG}, end to end", fleet)
    best = max(show(f"bwrap loop, {count} at once", rates) for count, rates in loops.items())
    print(f"Runfleet reaches {ours / best:.2f} times the best loop; the target is {TARGET}")
    sys.exit(ours / best < TARGET or not is_verify_fit)


main()
