"""The bytes of unfinished records that one worker holds."""

import json
import re
from pathlib import Path

from harness import write_files, write_unit
from machines import is_sanitized


def peak_mib(worker):
    status = Path(f"/proc/{worker.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024


def test_a_backlog_of_large_requests_stays_in_the_budget_and_stops_no_other_topic(fleet):
    """160 MB wait behind 20 keys, on more partitions than are fetched from at once."""
    fleet.partitions = 120
    fleet.gated_unit("gate")
    write_unit(fleet.units, "echo", ["cat"], side_effect=False)
    other = fleet.topic("other")
    fleet.stack.admin("create", other)
    policy = {"tenant": "other", "results_topic": fleet.topic("results")}
    write_files(fleet.folder, {"more.yaml": {"topics": {other: policy}}})
    worker = fleet.start(f"--config={fleet.folder}/more.yaml", "--slots=24", "--memory-mb=12288")
    idle_mib = peak_mib(worker)
    large = {"padding": "x" * 80_000}
    for partition in range(20):
        fleet.send(*[("key", {"unit": "gate", "input": large})] * 100, partition=partition)
    fleet.await_starts(20)
    fleet.send(*[{"unit": "echo", "input": large}] * 3, topic="other")
    assert [result["tenant"] for result in fleet.results(3)] == ["other"] * 3

    fleet.open_gate()
    sources = [json.loads(text)["source"] for text in fleet.await_records("results", 2003)]
    assert len({tuple(source.values()) for source in sources}) == len(sources) == 2003
    assert is_sanitized() or peak_mib(worker) - idle_mib < 64
