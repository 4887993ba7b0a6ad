"""The example pipeline: its stream is sent twice and a worker is killed, and each effect happens
once. The effects are counted in the provider's books, outside Runfleet."""

import re
import subprocess
from collections import defaultdict
from datetime import datetime
from pathlib import Path

from harness import ROOT, checked, lines
from test_demo import is_listening

EXAMPLE = ROOT / "ops/pipeline"
TOTALS, ITEMS = ["24.90", "43.40", "49.40"], ["kettle", "teapot", "mug"]


def expected_effects():
    for order in range(1001, 1013):
        yield f"charge {order} {TOTALS[order % 3]}"
    for order in range(1001, 1007):
        address = f"{order} to customer{order}@example.com"
        for item in ITEMS[: 1 + order % 3]:
            yield f"mail {address}: the {item} of 2030-01-31 is on its way"
        yield f"remind {address}: how do you like it?"
    for order in (1011, 1012):
        yield from (f"refund {order} {TOTALS[order % 3]}", f"forget {order}")


def test_sent_twice_with_a_worker_killed_each_effect_happens_once(folder):
    subprocess.run([ROOT / "ops/stack", "fetch"], check=True)
    done = subprocess.run([EXAMPLE / "run", folder], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "verified: true" in done.stdout and "reconciled: true" in done.stdout

    effects = lines((folder / "effects").read_text())
    summaries = [each.split() for each in effects if each.startswith("summary ")]
    assert sorted(effects[: -len(summaries)]) == sorted(expected_effects())
    assert len({tick for _, tick, _ in summaries}) == len(summaries)
    assert summaries[-1][2] == "402.50"

    # The provider would hide a repeat. It gets none, but from the next attempt of the same run.
    calls, times = defaultdict(list), {}
    for line in lines((folder / "calls").read_text()):
        time, run_id, attempt, effect = line.split("\t")
        calls[effect].append((run_id, int(attempt)))
        times.setdefault(effect, float(time))
    for effect, made in calls.items():
        assert len({run_id for run_id, _ in made}) == 1 and len(set(made)) == len(made), effect
    assert [attempt for _, attempt in calls["charge 1004 49.40"]] == [1, 2]

    trail = [checked("audit", line) for line in lines((folder / "trail.jsonl").read_text())]
    verdicts = [each for each in trail if each["event"] == "finished"]
    assert {each["status"] for each in verdicts} == {"succeeded"}
    of_orders = [each for each in verdicts if each["source"]["topic"] == "shop.public.orders"]
    ran = {each["run_id"]: each for each in of_orders if not each["receipt"]["replayed"]}
    repeats = {each["run_id"] for each in of_orders} - {
        run_id for [(run_id, _), *_] in calls.values()
    }
    assert len(repeats) == 28 and not repeats & ran.keys()

    # A start lies between its `started` record and its call, and at most four lie in a second.
    announced = sorted(
        datetime.fromisoformat(each["time"]).timestamp()
        for each in trail
        if each["event"] == "started" and each["unit"]["id"] == "charge"
    )
    charged = sorted(time for effect, time in times.items() if effect.startswith("charge "))
    assert min(call - start for start, call in zip(announced, charged[4:], strict=False)) > 0.99
    for order in range(1001, 1007):
        mailed, reminded = (
            min(time for effect, time in times.items() if effect.startswith(f"{kind} {order} "))
            for kind in ("mail", "remind")
        )
        assert reminded - mailed > 2.99

    ports = [int(port) for port in re.findall(r"127\.0\.0\.1:(\d+)", done.stdout)]
    assert [is_listening(port) for port in ports] == [False] * 3


def test_the_manual_shows_the_examples_own_files():
    page = (ROOT / "docs/pipeline.md").read_text()
    shown = re.findall(r"\]\(\.\./(ops/pipeline/\S+)\):\n\n```\w+\n(.*?)^```", page, re.M | re.S)
    assert [Path(path).name for path, _ in shown] == ["fleet.yaml", "unit.yaml", "charge.py"]
    for path, text in shown:
        assert text == (ROOT / path).read_text(), path
