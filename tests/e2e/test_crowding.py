"""While short runs queue for the cores a worker takes short cuts, which must change no result."""

import os

import pytest
from harness import verdict

SLOTS = min(8 * len(os.sched_getaffinity(0)), 256)
ECHOES_BETWEEN = 12
ROUNDS = 12
# A command, and the verdict and the fields of its result.
ENDINGS = {
    "fails": (
        "echo no >&2; exit 3",
        ("failed", "nonzero_exit"),
        {"exit_code": 3, "stderr": "no\n"},
    ),
    "dies": ("kill -9 $$", ("failed", "killed_by_signal"), {"exit_code": None, "signal": 9}),
    "missing": (["/usr/bin/missing"], ("failed", "command_not_found"), {"exit_code": None}),
    "floods": (
        """printf '{"x": "'; head -c 100000 /dev/zero | tr '\\0' x; echo '"}'""",
        ("succeeded", None),
        {"output": {"x": "x" * 100_000}},
    ),
    "strays": ("sleep 99 & echo {}", ("succeeded", None), {"output": {}}),
}


@pytest.mark.parametrize("is_guarded", [False, True])
def test_every_ending_is_told_as_on_an_idle_worker(fleet, is_guarded):
    fleet.unit("echo", ["cat"], side_effect=is_guarded)
    for name, (command, *_) in ENDINGS.items():
        fleet.unit(name, command, side_effect=is_guarded)
    units = [each for name in ENDINGS for each in (name, *["echo"] * ECHOES_BETWEEN)] * ROUNDS
    fleet.send(*({"unit": unit, "input": {"n": n}} for n, unit in enumerate(units)))
    fleet.start(f"--slots={SLOTS}", f"--memory-mb={512 * SLOTS}")

    results = sorted(fleet.results(len(units)), key=lambda result: result["source"]["offset"])
    for n, (unit, result) in enumerate(zip(units, results, strict=True)):
        _, ending, fields = ENDINGS.get(unit, (None, ("succeeded", None), {"output": {"n": n}}))
        assert (verdict(result), {name: result[name] for name in fields}) == (ending, fields)
        times = [result[f"{event}_at"] for event in ("received", "started", "finished")]
        assert times == sorted(times)
    assert len(fleet.audit("finished")) == len(units)
    assert fleet.verify()["verified"]
