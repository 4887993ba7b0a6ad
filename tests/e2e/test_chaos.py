"""A short, seeded version of `make chaos`."""

import pytest
from chaos import SABOTAGES, Storm, plan, sabotage

SEED = 7


def test_the_guarantees_hold_through_every_fault(fleet):
    assert Storm(fleet, SEED).rage(1400, plan(SEED, 1)).faults == []


def test_a_rolling_restart_repeats_nothing(fleet):
    assert Storm(fleet, SEED).roll(600, 3).faults == []


@pytest.mark.parametrize("name", SABOTAGES)
def test_the_checks_catch_a_worker_without(fleet, name):
    sabotage(fleet, name)
    faults = Storm(fleet, SEED).tempt(100, SABOTAGES[name][2]).faults
    assert any("double effects" in fault for fault in faults)
