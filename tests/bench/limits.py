"""The parts in which Runfleet is held against an ideal, or against itself."""

import json
import statistics
import time

import clients
import meters
import ours
from figures import Figure, Table, Target
from work import CAT, WrongAnswer, nap

FILL_WORKSPACE = (
    "for d in $(seq 40); do mkdir d$d; for f in $(seq 50); do echo $d $f >d$d/f$f; done; done"
)


def share(figure, whole):
    return 100 * figure.median / whole


def slots(bench):
    """200 slots of `sleep 1` on one partition"""
    waves = 3 if bench.is_quick else 5
    rates = [ours.steady_rate(bench, nap(1), 200, waves)]
    figure = Figure("200 slots, one partition", "runs/s", rates, "`--slots 200 --memory-mb 102400`")
    method = f"{200 * waves:,} runs of `sleep 1`, timed from the end of the first 200."
    target = Target("200 slots of `sleep 1`, of the ideal", share(figure, 200), "%", 95)
    return [Table("Many slots", method, [figure], [target])]


def scaling(bench):
    """1, 2 and 4 workers on runs that sleep"""
    rates = {n: ours.steady_rate(bench, nap(0.25), 12, 12, n, partitions=48) for n in (1, 2, 4)}
    figures = {n: Figure(f"Workers: {n}", "runs/s", [rate]) for n, rate in rates.items()}
    targets = [
        Target(f"{n} workers, of linear", share(figures[n], n * figures[1].median), "%", 90)
        for n in (2, 4)
    ]
    method = "Runs of `sleep 0.25`, 12 slots a worker, timed from the end of the first wave."
    return [Table("More workers", method, list(figures.values()), targets)]


def backlog(bench):
    """the rate and memory with backlogs of 20,000 and 200,000"""
    small, large = (2000, 6000) if bench.is_quick else (20_000, 200_000)
    drains = {small: [], large: []}
    for count in (small, large, small):
        drains[count].append(ours.drain(bench, CAT, count))
    rates, memories = (
        [
            Figure(f"{what}, {count:,} requests", unit, [getattr(each, name) for each in rounds])
            for count, rounds in drains.items()
        ]
        for what, unit, name in [("Rate", "runs/s", "rate"), ("Memory", "MB", "memory_mb")]
    )
    both = f"at {large:,} requests, of that at {small:,}"
    targets = [
        Target(f"The rate {both}", share(rates[1], rates[0].median), "%", least=90, most=110),
        Target(f"Memory {both}", share(memories[1], memories[0].median), "%", most=110),
        Target(
            "Memory of worker and launcher", max(max(m.rounds) for m in memories), " MB", most=64
        ),
    ]
    method = (
        "`cat`, on 48 partitions: the long backlog once, between two short ones. Memory is the "
        "peak resident set of the worker plus that of the launcher, so libraries count twice."
    )
    return [Table("A long backlog", method, [*rates, *memories], targets)]


def idle(bench):
    """the CPU that a worker uses when it has nothing to do"""
    fleet, seconds = bench.new_fleet(), 3
    figure = Figure("Worker, launcher and all that they keep", "% of a core", [])
    with ours.serving(fleet, CAT) as [worker]:
        clients.fill(fleet, CAT, 100)
        _, path = clients.collect(fleet, 100, [worker.process])
        time.sleep(2)  # For the last offsets and notes.

        def used_ms():
            return meters.cpu_ms(worker.process.pid) + meters.descendants_cpu_ms(worker.process.pid)

        for _ in range(bench.rounds):
            before = used_ms()
            time.sleep(seconds)
            figure.rounds.append((used_ms() - before) / seconds / 10)
    ours.check(fleet, CAT, path, 100)
    method = f"A worker that holds 48 partitions, after 100 runs, for {seconds} s a round."
    return [
        Table("Idle", method, [figure], [Target("Idle, of a core", figure.median, "%", most=1)])
    ]


def workspace(bench):
    """a command on an unchanged workspace of 2,000 files, and on an empty one"""
    fleet, count = bench.new_fleet(), bench.size(30)
    files = {"empty": 0, "full": 2000}
    figures = {name: Figure(f"{files[name]:,} files", "ms", []) for name in files}
    with ours.serving(fleet, CAT), clients.conversation(fleet) as ask:

        def command(name, **how):
            result = ask(json.dumps({"exec": how, "workspace": name}))
            if result["status"] != "succeeded":
                raise WrongAnswer(f"Runfleet answered {result}")
            return result["stdout"]

        command("empty", argv=["true"])
        command("full", shell=FILL_WORKSPACE)
        for _ in range(bench.rounds):
            for name, figure in figures.items():
                times, _ = clients.time_each(
                    lambda _, name=name: command(name, argv=["true"]), range(count)
                )
                figure.rounds.append(statistics.median(times))
        for name, wanted in files.items():
            found = int(command(name, shell="find . -type f -path './d*/f*' | wc -l"))
            if found != wanted:
                raise WrongAnswer(f"the {name} workspace holds {found} files, not {wanted}")
    ratio = figures["full"].median / figures["empty"].median
    target = Target("A workspace of 2,000 files, against an empty one", ratio, " x", most=5)
    method = f"From sending `true` to holding its result; the median of {count} in each round."
    return [Table("A command on an unchanged workspace", method, [*figures.values()], [target])]
