"""The jobs that every contender is given, and their right answers."""

import json
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field, replace

BWRAP = [
    "/usr/bin/bwrap",
    *("--unshare-all", "--die-with-parent", "--ro-bind", "/usr", "/usr"),
    *("--symlink", "usr/lib", "/lib", "--symlink", "usr/lib64", "/lib64"),
    *("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"),
]
DOUBLING = 'import json, sys\nprint(json.dumps({"n": 2 * json.load(sys.stdin)["n"]}))\n'


class WrongAnswer(Exception):
    pass


@dataclass(frozen=True, eq=False)
class Work:
    """Reads {"n": N} and prints {"n": answer(N)}."""

    name: str
    argv: list[str] = field(default_factory=list)
    answer: Callable[[int], int] = int
    is_guarded: bool = False
    source: str | None = None
    function: str | None = None  # Of functions.py, which a native unit or Celery's task calls.
    extras: dict = field(default_factory=dict)  # The unit's `metadata.runfleet`.
    stores_rows: bool = False

    def request(self, n):
        what = {"inline": {"source": self.source}} if self.source else {"unit": self.name}
        return json.dumps({**what, "run_id": f"{self.name}-{n}", "input": {"n": n}})

    def check(self, who, outputs, numbers):
        """`outputs` holds pairs of a request's number and its output, in any order."""
        outputs = sorted(outputs, key=lambda pair: pair[0])
        if [n for n, _ in outputs] != list(numbers):
            raise WrongAnswer(f"{who} did not answer each of {len(numbers)} requests once")
        for n, output in outputs:
            if output != {"n": self.answer(n)}:
                raise WrongAnswer(f"{who} answered {self.name} request {n} with {output}")

    def run_in_bubblewrap(self, document):
        # Without close_fds, Python spawns by posix_spawn. Its own descriptors close on exec.
        done = subprocess.run(
            [*BWRAP, *self.argv],
            input=json.dumps(document).encode(),
            capture_output=True,
            check=True,
            close_fds=False,
            env={},  # A locale would only slow it down.
        )
        return json.loads(done.stdout)


def nap(seconds):
    """A bare `sleep` gives no answer to check."""
    return Work("nap", ["sh", "-c", f'read -r line; echo "$line"; exec sleep {seconds}'])


CAT = Work("cat", ["/usr/bin/cat"])
GUARDED_CAT = Work("guarded-cat", CAT.argv, is_guarded=True)
PYTHON = Work("python", ["/usr/bin/python3", "-I", "-c", DOUBLING], lambda n: 2 * n, True, DOUBLING)
FRESH_NUMPY = Work("fresh-numpy", answer=lambda n: 120 * n, function="weigh")
NUMPY = replace(FRESH_NUMPY, name="numpy", extras={"resident": {}})
GUARDED_NUMPY = replace(NUMPY, name="guarded-numpy", is_guarded=True)
ROWS = replace(NUMPY, name="rows", function="store", stores_rows=True)
BATCHED_ROWS = replace(
    ROWS, function="store_batch", extras={"resident": {}, "batch": {"max": 500, "wait_ms": 200}}
)
PEERS_WORK = {work.name: work for work in (CAT, PYTHON, NUMPY, ROWS)}
