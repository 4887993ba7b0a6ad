"""Runfleet as a contender: workers with their default settings, unless a part says otherwise."""

import contextlib
import json
import re
from dataclasses import dataclass
from pathlib import Path

import clients
import meters
import rows
from harness import Fleet, until, write_unit
from work import WrongAnswer

# The harness shortens these for tests.
DEFAULT_TIMERS = (
    "-Xsession.timeout.ms=45000",
    "-Xheartbeat.interval.ms=1000",
    "-Xauto.commit.interval.ms=500",
)
NO_COMMAND = {"command": []}


@dataclass
class Drain:
    rate: float
    memory_mb: float
    costs: dict
    fleet: Fleet


def install(fleet, work):
    fields = {"side_effect": work.is_guarded, "extras": work.extras}
    if work.stores_rows:
        rows.create(fleet.shared)
        fields["extras"] = {**work.extras, "mounts": fleet.mounts()}
    if work.function:
        files = {"functions.py": Path(__file__).with_name("functions.py").read_text()}
        fields |= {"onboarding_mode": "native", "callable_ref": f"functions:{work.function}"}
        write_unit(fleet.units, work.name, ["functions"], files, run_config=NO_COMMAND, **fields)
    elif not work.source:
        write_unit(fleet.units, work.name, work.argv, **fields)


@contextlib.contextmanager
def serving(fleet, work, *flags, count=1, topics=1):
    install(fleet, work)
    flags = ("--allow=inline,exec", *DEFAULT_TIMERS, *flags)
    workers = [fleet.start(*flags, wait=False) for _ in range(count)]
    try:
        shares = [topics * fleet.partitions // count] * count
        until(lambda: sorted(map(holds, workers)) == shares, "a share")
        yield workers
    finally:
        for worker in workers:
            worker.process.terminate()
        for worker in workers:
            assert worker.process.wait() == 0, worker.log()


def holds(worker):
    assert worker.process.poll() is None, worker.log()
    changes = re.findall(r"(took|gave up|lost) (\d+) partitions", worker.log())
    return sum(int(count) if verb == "took" else -int(count) for verb, count in changes)


def output_of(work, result):
    """Only a run that was made as promised counts."""
    receipt = result["receipt"]
    is_guarded = receipt is not None and not receipt["replayed"]
    if result["status"] != "succeeded" or is_guarded != work.is_guarded:
        raise WrongAnswer(f"Runfleet answered {result}")
    if result["sandbox"]["enforced_by"] != "cgroup":
        raise WrongAnswer("Runfleet has no cgroups here, which would flatter it; run as root")
    return result["output"]


def check(fleet, work, path, count):
    """Holds every result against its request, and verifies the trail. Gives the time at which the
    first request was received, and the sorted times at which runs finished."""
    outputs, received, finished = [], [], []
    with path.open() as file:
        for result in map(json.loads, file):
            outputs.append((clients.number_of(result), output_of(work, result)))
            received.append(result["received_at"])
            finished.append(result["finished_at"])
    path.unlink()
    work.check("Runfleet", outputs, range(count))
    if work.stores_rows:
        work.check("Runfleet's table", rows.read(fleet.shared), range(count))
    report = fleet.verify()
    if not report["verified"] or report["records"] < count:
        raise WrongAnswer(f"the audit trail does not verify: {report}")
    return clients.seconds_of(min(received)), sorted(map(clients.seconds_of, finished))


def drain(bench, work, count):
    """From the first request's arrival in the worker until an outside client has every result."""
    fleet = bench.new_fleet()
    clients.fill(fleet, work, count)
    before = meters.read_redis(fleet.stack)
    with serving(fleet, work) as [worker]:
        pid = worker.process.pid
        before = meters.read_cpu(fleet.stack, pid) | before
        ended, path = clients.collect(fleet, count, [worker.process])
        after = meters.read_cpu(fleet.stack, pid) | meters.read_redis(fleet.stack)
        memory_mb = meters.peak_memory_mb(pid)
    began, _ = check(fleet, work, path, count)
    for topic in ("results", "audit"):
        after |= meters.read_topic(fleet, topic)
    costs = {name: (value - before.get(name, 0)) / count for name, value in after.items()}
    return Drain(count / (ended - began), memory_mb, costs, fleet)


def steady_rate(bench, work, slots, waves, workers=1, partitions=1):
    """Of runs that finish after the first wave has, so that filling the slots does not count."""
    fleet = bench.new_fleet(partitions)
    wave = slots * workers
    flags = (f"--slots={slots}", f"--memory-mb={512 * slots}")  # `sleep` uses hardly any.
    with serving(fleet, work, *flags, count=workers) as members:
        clients.fill(fleet, work, wave * waves)
        _, path = clients.collect(fleet, wave * waves, [each.process for each in members])
    _, finished = check(fleet, work, path, wave * waves)
    return (len(finished) - wave) / (finished[-1] - finished[wave - 1])


def latencies(bench, work, count):
    fleet = bench.new_fleet()
    with serving(fleet, work), clients.conversation(fleet) as ask:
        times, results = clients.time_each(lambda n: ask(work.request(n)), range(count))
    work.check("Runfleet", [(n, output_of(work, each)) for n, each in results], range(count))
    return times
