"""The part that compares cgroup v2 with v1. A host has only one, so both run in the tests' virtual
machine. That is emulated and slow, so only the ratio means anything."""

import contextlib
import json
import shlex

import machines
from figures import Figure, Table, Target
from work import WrongAnswer

WARM_UP_REQUESTS = 3
# Runs in the guest. The kernel's lock for moving processes falls idle in the pauses.
CLIENT = """
import json, subprocess, sys, time
program, request, count = sys.argv[1:]
argv = [program, "once", "--allow=exec", "--slots=1"]
with subprocess.Popen(argv, stdin=-1, stdout=-1, text=True) as worker:
    for _ in range(int(count)):
        time.sleep(0.15)
        began = time.perf_counter()
        print(request, file=worker.stdin, flush=True)
        result = worker.stdout.readline()
        print(json.dumps([1000 * (time.perf_counter() - began), result]))
"""
REQUEST = {"exec": {"argv": ["echo", "42"]}}


def time_requests(guest, count):
    argv = ["python3", "-ISc", CLIENT, guest.program, json.dumps(REQUEST)]
    output = guest(f"{shlex.join(argv)} {WARM_UP_REQUESTS + count} 2>/dev/null")
    answers = [json.loads(line) for line in output.splitlines()]
    for _, text in answers:
        result = json.loads(text)
        is_right = result["status"] == "succeeded" and result["stdout"] == "42\n"
        if not is_right or result["sandbox"]["enforced_by"] != "cgroup":
            raise WrongAnswer(f"Runfleet answered {result}")
    return [milliseconds for milliseconds, _ in answers[WARM_UP_REQUESTS:]]


def cgroups(bench):
    """a fresh sandbox's latency on an idle worker, with cgroup v2 against v1"""
    count = bench.size(40)
    with contextlib.ExitStack() as stack:
        guests = {}
        for version in (2, 1):
            guest = machines.virtual_machine(bench.new_folder(), cgroup_version=version, cores=2)
            guests[version] = stack.enter_context(contextlib.closing(guest))
        for guest in guests.values():
            guest("true")  # Neither is timed while the other boots.
        times = {version: time_requests(guest, count) for version, guest in guests.items()}
    figures = [Figure(f"cgroup v{version}", "ms", each) for version, each in times.items()]
    ratio = figures[0].median / figures[1].median
    target = Target("A fresh sandbox's latency on cgroup v2, against v1", ratio, " x", most=1.25)
    method = (
        "In an emulated machine with two cores, from writing `echo` to `runfleet-worker once` "
        f"until its result is read; {count} of them, with pauses."
    )
    return [Table("cgroup v2 against v1", method, figures, [target])]
