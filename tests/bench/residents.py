"""The parts in which a unit keeps its sandbox, against Celery with no sandbox at all."""

import bisect
import shutil
import statistics

import clients
import meters
import ours
import peers
import races
from figures import Figure, Table, Target
from work import BATCHED_ROWS, FRESH_NUMPY, GUARDED_NUMPY, NUMPY, ROWS, WrongAnswer

BYTES_ON_DISK_PER_RUN = 4000  # In Kafka's three topics, and in the client's copy of the results.
FLAT_PERCENT = 110


def resident(bench):
    """a backlog for a unit that imports numpy: resident, with receipts, and in fresh sandboxes"""
    works = [(NUMPY, 150_000), (GUARDED_NUMPY, 40_000), (FRESH_NUMPY, 40)]
    drains, [celery] = races.race(bench, works, NUMPY, [(peers.BARE_CELERY, 6000)], bench.rounds)
    labels = ["Runfleet, resident", "Runfleet, resident, with receipts", "Runfleet, fresh sandbox"]
    plain, guarded, fresh = map(races.rate_of, labels, drains)
    targets = [
        races.times("Resident, against Celery with no sandbox", plain, celery, least=5),
        races.times("Resident with receipts, against the same", guarded, celery, least=2.5),
    ]
    method = (
        "The function multiplies and sums a small numpy array. Runfleet's time includes starting "
        "its residents and importing numpy; Celery has done that before its clock starts."
    )
    return [
        Table("A backlog for numpy", method, [plain, guarded, fresh, celery], targets, True),
        races.costs_of("a resident's run", drains[0]),
        races.costs_of("a resident's run with receipts", drains[1]),
    ]


def batch(bench):
    """batches of 500 rows into SQLite, against Celery with one row a task"""
    [drains], [celery] = races.race(
        bench, [(BATCHED_ROWS, 100_000)], ROWS, [(peers.BARE_CELERY, 6000)], bench.rounds
    )
    fleet = races.rate_of("Runfleet, resident, batches of 500", drains)
    target = races.times(
        "Batches into SQLite, against Celery's single rows", fleet, celery, least=8
    )
    method = (
        "The same arithmetic, whose answer is also inserted into one SQLite database in WAL mode. "
        "Runfleet commits once a batch, and Celery once a task. Every row is checked."
    )
    return [
        Table("Rows into SQLite", method, [fleet, celery], [target], True),
        races.costs_of("a run in a batch", drains),
    ]


def reply(bench):
    """one request at a time to a resident unit on an idle fleet, against Celery"""
    count = bench.size(100)
    figures = races.idle_latencies(bench, NUMPY, peers.BARE_CELERY, count)
    target = races.times("A resident's latency, p50, against Celery's", *figures[:2], most=1)
    method = f"From sending a request to holding its result; {count} of them a round."
    return [Table("One request to a resident on an idle fleet", method, figures, [target], True)]


def endurance(bench):
    """the worker's memory over 1,000,000 runs of a resident unit"""
    count = 20_000 if bench.is_quick else 1_000_000
    if shutil.disk_usage(bench.folder).free < count * BYTES_ON_DISK_PER_RUN:
        raise WrongAnswer(f"{bench.folder} needs {count * BYTES_ON_DISK_PER_RUN:,} free bytes")
    fleet = bench.new_fleet()
    clients.fill(fleet, NUMPY, count)
    with ours.serving(fleet, NUMPY) as [worker], meters.sampling(worker.process.pid) as samples:
        ended, path = clients.collect(fleet, count, [worker.process])
    began, finished = ours.check(fleet, NUMPY, path, count)

    tenths = [[] for _ in range(10)]
    for moment, megabytes in samples:
        if (done := bisect.bisect(finished, moment)) < count:
            tenths[10 * done // count].append(megabytes)
    figures = [
        Figure(f"Memory up to run {(at + 1) * count // 10:,}", "MB", each)
        for at, each in enumerate(tenths)
    ]
    growth = 100 * statistics.median(tenths[-1]) / statistics.median(tenths[1])
    label = f"Memory in the last tenth of {count:,} runs, of that in the second"
    method = (
        "One worker drains the backlog. The resident set of the worker plus that of the launcher "
        "is read ten times a second."
    )
    rate = Figure("Rate", "runs/s", [count / (ended - began)])
    target = Target(label, growth, "%", most=FLAT_PERCENT)
    return [Table("A million runs", method, [rate, *figures], [target])]
