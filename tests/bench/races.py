"""The parts in which Runfleet and its peers take turns."""

import functools
import statistics

import engines
import ours
import peers
from figures import Figure, Table, Target
from work import CAT, GUARDED_CAT, PYTHON

DRAINED = (
    "One worker drains a backlog, timed from its first request until an outside client holds the "
    "last result. The loops have no queue. A trial picked each peer's fastest settings."
)
WARM_UP_REQUESTS = 20


def enter(bench, peer, work, count):
    """Gives a peer's figure, as yet without rounds, and the function that makes one."""
    count = bench.size(count)
    rates = {
        name: peer.measure(bench, work, count // 2, setting)
        for name, setting in bench.candidates(peer.settings).items()
    }
    bench.say(f"{peer.label}: " + "; ".join(f"{name}: {rate:.1f}" for name, rate in rates.items()))
    best = max(rates, key=rates.get)
    measure = functools.partial(peer.measure, bench, work, count, peer.settings[best])
    return Figure(peer.label, "runs/s", [], best), measure


def race(bench, works, count, work, counts):
    """Gives Runfleet's drains for each of `works`, and the figure of each peer in `counts`."""
    entries = [enter(bench, peer, work, each) for peer, each in counts]
    drains = [[] for _ in works]
    for _ in range(bench.race_rounds):
        # The first of `works` is held against the others and the peers, so it runs between them.
        for rounds, each in reversed([*zip(drains, works, strict=True)]):
            rounds.append(ours.drain(bench, each, bench.size(count)))
        for figure, measure in entries:
            figure.rounds.append(measure())
    return drains, [figure for figure, _ in entries]


def rate_of(label, drains):
    return Figure(label, "runs/s", [each.rate for each in drains], "defaults")


def costs_of(kind, drains):
    figures = [Figure(*name, [each.costs[name] for each in drains]) for name in drains[0].costs]
    return Table(f"The cost of {kind}", "For each run, in the rounds above.", figures)


def times(label, figure, other, **bounds):
    return Target.of_rounds(label, figure, other, 1, " x", **bounds)


def cat(bench):
    """a backlog of `cat`, guarded and not, against every peer; and what a run costs"""
    counts = [
        (peers.CELERY, 1600),
        (peers.CONSUMER, 500),
        (peers.BWRAP_LOOP, 1000),
        (peers.DOCKER, 12),
        (peers.SPAWNING, 2000),
    ]
    with engines.running(engines.Docker) as bench.docker:
        (plain, guarded), others = race(bench, [CAT, GUARDED_CAT], 8000, CAT, counts)
    fleet, receipts = rate_of("Runfleet", plain), rate_of("Runfleet, with receipts", guarded)
    celery, _, loop, *_ = others
    targets = [
        times("`cat`, against Celery with bubblewrap", fleet, celery, least=4),
        times("`cat`, against the bare bubblewrap loop", fleet, loop, least=2.5),
        Target.of_rounds("`cat` with receipts, of without", receipts, fleet, 100, "%", least=70),
    ]
    return [
        Table("A backlog of cat", DRAINED, [fleet, receipts, *others], targets, True),
        costs_of("an unguarded run", plain),
        costs_of("a guarded run", guarded),
    ]


def python(bench):
    """a backlog of small inline Python, against Celery and the consumer"""
    [drains], others = race(
        bench, [PYTHON], 4000, PYTHON, [(peers.CELERY, 500), (peers.CONSUMER, 120)]
    )
    fleet = rate_of("Runfleet, with receipts", drains)
    target = times("Inline Python, against Celery with bubblewrap", fleet, others[0], least=7)
    method = "The same, for two lines that read JSON and print it. Inline code is always guarded."
    return [
        Table("A backlog of small Python", method, [fleet, *others], [target], True),
        costs_of("a run of inline Python", drains),
    ]


def latency(bench):
    """one request at a time on an idle fleet, against Celery"""
    count = bench.size(200)
    # The solo pool saves the hop to a child process.
    settings = {"solo": ("solo", 1, 4), "prefork, 2 at once": ("prefork", 2, 4)}

    def percentiles(measure, count, *setting):
        times = measure(bench, CAT, WARM_UP_REQUESTS + count, *setting)[WARM_UP_REQUESTS:]
        cuts = statistics.quantiles(times, n=100, method="inclusive")
        return cuts[49], cuts[98]

    trials = {
        name: percentiles(peers.celery_latencies, count // 5, setting)[0]
        for name, setting in bench.candidates(settings).items()
    }
    bench.say("Celery's p50: " + "; ".join(f"{name}: {ms:.1f} ms" for name, ms in trials.items()))
    best = min(trials, key=trials.get)
    rounds = [
        (
            percentiles(ours.latencies, count),
            percentiles(peers.celery_latencies, count, settings[best]),
        )
        for _ in range(bench.rounds)
    ]
    figures, targets = [], []
    for at, name in enumerate(["p50", "p99"]):
        fleet = Figure(f"Runfleet, {name}", "ms", [each[at] for each, _ in rounds], "defaults")
        celery = Figure(f"{peers.CELERY.label}, {name}", "ms", [e[at] for _, e in rounds], best)
        figures += [fleet, celery]
        targets.append(times(f"Latency, {name}, against Celery's", fleet, celery, most=1))
    method = f"From sending a request for `cat` to holding its result; {count} of them a round."
    return [Table("One request on an idle fleet", method, figures, targets, True)]
