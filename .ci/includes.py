#!/usr/bin/env python3
"""usage: .ci/includes.py [ROOT]

Checks that folders include each other one way only, and prints each include that breaks a rule:

- worker/ and producer/ include shared/, and nothing includes them.
- A folder of shared/ includes only those before it in FLOORS.
- Within any folder, its subfolders and its own files include each other without a cycle.
"""

import graphlib
import itertools
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

TOPS = ("shared", "worker", "producer")
# Lowest first. The settings follow audit/, as some choose among the names of events and results.
FLOORS = (
    *("base", "format", "crypto", "files", "record", "decode", "unit", "audit"),
    *("settings", "policy", "schedule", "kafka", "redis", "schema_registry", "store"),
)


class Include(NamedTuple):
    source: Path
    line: int
    target: Path

    def __str__(self) -> str:
        return f"{self.source}:{self.line}: includes {self.target}"


def find_includes(root: Path) -> Iterator[Include]:
    for path in sorted(path for top in TOPS for path in (root / top).rglob("*.[ch]")):
        for number, line in enumerate(path.read_text().splitlines(), 1):
            if match := re.match(r'\s*#\s*include\s*["<](.*?)[">]', line):
                # The compiler looks beside the file first, and then from the root.
                for folder in (path.parent, root) if '"' in match[0] else (root,):
                    if (folder / match[1]).is_file():
                        target = Path(os.path.relpath(folder / match[1], root))
                        yield Include(path.relative_to(root), number, target)
                        break


def check_order(include: Include) -> str | None:
    source, target = include.source.parts, include.target.parts
    if target[0] not in (source[0], "shared"):
        return f"{source[0]}/ may not include {target[0]}/; move what both need to shared/"
    for parts in (source, target):
        if parts[0] == "shared" and parts[1] not in FLOORS:
            return f"shared/{parts[1]} is no floor; give it a place in FLOORS of .ci/includes.py"
    if source[0] == "shared" and FLOORS.index(target[1]) > FLOORS.index(source[1]):
        return f"shared/{target[1]} is above shared/{source[1]}; move what both need down"
    return None


def name_part(path: Path, folder: Path) -> str:
    """Names the subfolder of `folder` that holds `path`, or else the folder's own files."""
    parts = path.relative_to(folder).parts
    return f"{folder / parts[0]}/" if len(parts) > 1 else f"{folder}/*.[ch]"


def find_cycles(includes: list[Include]) -> Iterator[str]:
    """Blames the step of each cycle that has the fewest includes, as that is easiest to remove."""
    edges: dict[str, dict[str, list[Include]]] = defaultdict(lambda: defaultdict(list))
    for include in includes:
        source, target = include.source, include.target
        if source.parent != target.parent:
            common = Path(os.path.commonpath([source.parent, target.parent]))
            edges[name_part(source, common)][name_part(target, common)].append(include)
    while True:
        try:
            graphlib.TopologicalSorter(edges).prepare()
            return
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
        start, end = min(itertools.pairwise(cycle), key=lambda step: len(edges[step[0]][step[1]]))
        for include in edges[start].pop(end):
            yield f"{include}: this closes the cycle {' -> '.join(cycle)}"


def main() -> int:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1]
    includes = list(find_includes(root))
    if not includes:
        sys.exit(f"{root} has no sources; name the root of a checkout")
    faults = [f"{include}: {why}" for include in includes if (why := check_order(include))]
    faults += find_cycles([include for include in includes if not check_order(include)])
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
