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
    """Gives a peer's figure, as yet without rounds, and the function that makes one. The first part
    that enters a peer makes its trial."""
    count = bench.size(count)
    if peer.label not in bench.best_settings:
        rates = {
            name: peer.measure(bench, work, count // 2, setting)
            for name, setting in bench.candidates(peer.settings).items()
        }
        found = "; ".join(f"{name}: {rate:.1f}" for name, rate in rates.items())
        bench.say(f"{peer.label}: {found}")
        bench.best_settings[peer.label] = max(rates, key=rates.get)
    best = bench.best_settings[peer.label]
    measure = functools.partial(peer.measure, bench, work, count, peer.settings[best])
    return Figure(peer.label, "runs/s", [], best), measure


def race(bench, works, peers_work, entrants, rounds):
    """`works` and `entrants` hold pairs of a work or a peer, and the size of its backlog. Gives
    Runfleet's drains for each work, and the figure of each peer."""
    entries = [enter(bench, peer, peers_work, count) for peer, count in entrants]
    drains = [[] for _ in works]
    for _ in range(rounds):
        # The first of `works` is held against the others and the peers, so it runs between them.
        for made, (work, count) in reversed([*zip(drains, works, strict=True)]):
            made.append(ours.drain(bench, work, bench.size(count)))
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
    entrants = [
        (peers.CELERY, 700),
        (peers.CONSUMER, 400),
        (peers.BWRAP_LOOP, 600),
        (peers.DOCKER, 6),
        (peers.SPAWNING, 1500),
    ]
    works = [(CAT, 4000), (GUARDED_CAT, 4000)]
    with engines.running(engines.Docker) as bench.docker:
        (plain, guarded), others = race(bench, works, CAT, entrants, bench.race_rounds)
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
    entrants = [(peers.CELERY, 200), (peers.CONSUMER, 80)]
    [drains], others = race(bench, [(PYTHON, 3000)], PYTHON, entrants, bench.race_rounds)
    fleet = rate_of("Runfleet, with receipts", drains)
    target = times("Inline Python, against Celery with bubblewrap", fleet, others[0], least=7)
    method = "The same, for two lines that read JSON and print it. Inline code is always guarded."
    return [
        Table("A backlog of small Python", method, [fleet, *others], [target], True),
        costs_of("a run of inline Python", drains),
    ]


def idle_latencies(bench, work, peer, count):
    """Gives the figures of Runfleet's p50, Celery's p50, Runfleet's p99 and Celery's p99."""
    # The solo pool saves the hop to a child process.
    settings = peers.celery_settings((1, "solo", 1, 4), (1, "prefork", 2, 4))

    def percentiles(measure, count, *setting):
        times = measure(bench, work, WARM_UP_REQUESTS + count, *setting)[WARM_UP_REQUESTS:]
        cuts = statistics.quantiles(times, n=100, method="inclusive")
        return cuts[49], cuts[98]

    trials = {
        name: percentiles(peers.celery_latencies, count // 5, setting)[0]
        for name, setting in bench.candidates(settings).items()
    }
    bench.say("Celery's p50: " + "; ".join(f"{name}: {ms:.1f} ms" for name, ms in trials.items()))
    best = min(trials, key=trials.get)
    fleet, celery = [], []
    for _ in range(bench.rounds):
        fleet.append(percentiles(ours.latencies, count))
        celery.append(percentiles(peers.celery_latencies, count, settings[best]))
    return [
        Figure(f"{label}, {name}", "ms", [each[at] for each in rounds], note)
        for at, name in enumerate(["p50", "p99"])
        for label, rounds, note in [("Runfleet", fleet, "defaults"), (peer.label, celery, best)]
    ]


def latency(bench):
    """one `cat` at a time on an idle fleet, against Celery"""
    count = bench.size(200)
    figures = idle_latencies(bench, CAT, peers.CELERY, count)
    targets = [
        times("Latency, p50, against Celery's", *figures[:2], most=1),
        times("Latency, p99, against Celery's", *figures[2:], most=1),
    ]
    method = f"From sending a request for `cat` to holding its result; {count} of them a round."
    return [Table("One request on an idle fleet", method, figures, targets, True)]
