"""Measures Runfleet and its peers on the same cores, checks every answer, and fails if a target is
missed. The figures, tables and chart go to build/bench, where a part replaces only its own."""

import argparse
import dataclasses
import itertools
import json
import platform
import re
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

import chart
import crowds
import hierarchies
import limits
import ours
import pytest
import races
import residents
import sharing
import trail
from figures import Table, table_markdown, targets_markdown
from harness import ROOT, Fleet, Stack, run
from peers import CORES
from work import GUARDED_CAT, WrongAnswer

PARTS = {
    part.__name__: part
    for part in (
        *(races.cat, races.python, races.latency),
        *(residents.resident, residents.batch, residents.reply, hierarchies.cgroups),
        *(limits.slots, limits.scaling, limits.idle, limits.workspace, sharing.fairness),
        *(trail.verify, crowds.crowd, limits.backlog, residents.endurance),
    )
}


class Bench:
    """What the parts share: the servers, scratch folders, and how thorough to be."""

    def __init__(self, folder, is_quick):
        self.folder = folder
        self.stack = Stack(folder / "stack")
        self.docker = None  # While a part needs it.
        self.is_quick = is_quick
        self.rounds = 1 if is_quick else 3
        self.race_rounds = 1 if is_quick else 5  # Rates that fill the cores vary the most.
        self.best_settings = {}  # By the peer's label.
        self.numbers = itertools.count()

    def size(self, count):
        return count // 4 if self.is_quick else count

    def candidates(self, settings):
        return dict([*settings.items()][:1]) if self.is_quick else settings

    def new_folder(self):
        folder = self.folder / str(next(self.numbers))
        folder.mkdir()
        return folder

    def new_fleet(self, partitions=48):
        return Fleet(self.stack, self.new_folder(), partitions)

    def say(self, text):
        print(f"bench: {text}", file=sys.stderr, flush=True)


def describe_machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    system = platform.freedesktop_os_release()["PRETTY_NAME"]
    processor = model[1] if model else platform.machine()
    return f"{CORES} cores ({processor}), shared with Kafka and Redis; {system}"


def publish(out, found):
    """Writes the files anew, with what earlier runs found for the other parts."""
    out.mkdir(parents=True, exist_ok=True)
    path = out / "figures.json"
    parts = (json.loads(path.read_text()) if path.exists() else {}) | found
    parts = {name: parts[name] for name in PARTS if name in parts}
    path.write_text(json.dumps(parts, indent=1) + "\n")

    tables = [Table.from_json(table) for part in parts.values() for table in part["tables"]]
    machines = sorted({part["machine"] for part in parts.values()})
    targets = targets_markdown([target for table in tables for target in table.targets])
    sections = [f"{'. '.join(machines)}.\n", f"## Targets\n\n{targets}"]
    (out / "tables.md").write_text("\n".join([*sections, *map(table_markdown, tables)]))
    if charted := [table for table in tables if table.is_charted]:
        legend = "A bar is the median of the rounds, and its whisker their range."
        (out / "chart.svg").write_text(chart.draw(charted, [legend, *machines]))


def run_part(bench, name, out):
    """Gives the targets that it has missed."""
    began = time.monotonic()
    tables = PARTS[name](bench)
    seconds = round(time.monotonic() - began)
    commit = run("git", "-C", ROOT, "describe", "--always", "--dirty", check=False).stdout.strip()
    found = {"commit": commit, "machine": describe_machine(), "seconds": seconds}
    publish(out, {name: {**found, "tables": [dataclasses.asdict(table) for table in tables]}})
    targets = [target for table in tables for target in table.targets]
    print(*map(table_markdown, tables), targets_markdown(targets), sep="\n", flush=True)
    bench.say(f"{name} took {seconds} s")
    return [target for target in targets if not target.is_met]


def read_arguments():
    parser = argparse.ArgumentParser(
        prog="tests/bench/run",
        description=__doc__,
        epilog="parts:\n" + "".join(f"  {name:11}{part.__doc__}\n" for name, part in PARTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="all of them, unless given")
    quick = "one small round, to try the parts; holds no target, and writes to build/bench/quick"
    parser.add_argument("--quick", action="store_true", help=quick)
    arguments = parser.parse_args()
    for name in set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {name}; choose from {', '.join(PARTS)}")
    return arguments


def main():
    arguments = read_arguments()
    out = ROOT / ("build/bench/quick" if arguments.quick else "build/bench")
    # Not under /tmp, which a sandbox covers, and open to the user that workers become.
    folder = Path(tempfile.mkdtemp(prefix="runfleet-bench.", dir="/var/tmp"))
    folder.chmod(0o755)
    bench, missed, began = Bench(folder, arguments.quick), [], time.monotonic()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        bench.stack.up()
        ours.drain(bench, GUARDED_CAT, bench.size(2000))  # The broker compiles its hot paths.
        for name in arguments.parts or PARTS:
            missed += run_part(bench, name, out)
    except pytest.skip.Exception as lack:
        sys.exit(f"bench: {lack}")
    except WrongAnswer as wrong:
        logs = sorted(folder.glob("[0-9]*/*.log"), key=lambda path: path.stat().st_mtime)
        sys.exit(f"bench: {wrong}\nThe last log ends:\n{logs[-1].read_text()[-2000:]}")
    finally:
        bench.stack.down()
        shutil.rmtree(folder)
    bench.say(f"all took {time.monotonic() - began:.0f} s")
    bench.say(f"the figures, tables and chart are in {out}")
    if missed and not arguments.quick:
        sys.exit(f"bench: these targets are missed:\n{targets_markdown(missed)}")


main()
