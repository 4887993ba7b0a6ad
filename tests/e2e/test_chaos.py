"""A short, seeded version of `make chaos`, on one broker."""

# ruff: noqa: F811

import pytest
from chaos import SABOTAGES, Storm, plan, sabotage
from plain_redis import redis  # noqa: F401

SEED = 7


def test_the_guarantees_hold_through_every_fault(fleet, redis):
    assert Storm(fleet, redis, SEED).rage(1400, plan(SEED, 1)).faults == []


def test_a_rolling_restart_repeats_nothing(fleet, redis):
    assert Storm(fleet, redis, SEED).roll(600, 3).faults == []


@pytest.mark.parametrize("name", SABOTAGES)
def test_the_checks_catch_a_worker_without(fleet, redis, name):
    sabotage(fleet, name)
    faults = Storm(fleet, redis, SEED).tempt(100, SABOTAGES[name][2]).faults
    assert any("double effects" in fault for fault in faults)
