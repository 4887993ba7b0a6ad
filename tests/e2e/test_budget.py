"""The bytes of unfinished records that one worker holds."""

import collections
import json
import re
from pathlib import Path

from harness import until, write_files, write_unit
from machines import is_sanitized

PARTITIONS = 120
PADDING = "x" * 80_000


def peak_mib(worker):
    status = Path(f"/proc/{worker.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


def test_a_backlog_of_large_requests_stays_in_the_budget_and_stops_no_other_topic(fleet):
    """160 MB wait behind gates, on more partitions than are fetched from at once."""
    fleet.partitions = PARTITIONS
    fleet.gated_unit("gate")
    write_unit(fleet.units, "echo", ["cat"], side_effect=False)
    other = fleet.topic("other")
    fleet.stack.admin("create", other)
    write_files(fleet.folder, {"more.yaml": {"topics": {other: {"tenant": "other"}}}})
    fleet.create_topics()
    # Each of these keys has a partition of its own, so only their first records can have a slot.
    requests = [
        (f"key{n % 60}", {"unit": "gate", "input": {"n": n, "padding": PADDING}})
        for n in range(2000)
    ]
    fleet.send(*requests, partition=-1, options=["-Xbatch.num.messages=1"])
    worker = fleet.start(f"--config={fleet.folder}/more.yaml", "--slots=32")
    idle_mib = peak_mib(worker)
    fleet.await_starts(8)

    fleet.open_gate()
    sources = [json.loads(text)["source"] for text in fleet.await_records("results", 2000)]
    assert len({(source["partition"], source["offset"]) for source in sources}) == 2000
    assert is_sanitized() or peak_mib(worker) - idle_mib < 64
