"""A short, seeded version of `make chaos`."""

from chaos import Storm, plan, take_out_the_receipt_check

SEED = 7


def test_the_guarantees_hold_through_every_fault(fleet):
    assert Storm(fleet, SEED).rage(1400, plan(SEED, 1)).faults == []


def test_a_rolling_restart_repeats_nothing(fleet):
    assert Storm(fleet, SEED).roll(600, 3).faults == []


def test_the_checks_catch_a_worker_without_receipts(fleet):
    take_out_the_receipt_check(fleet)
    faults = Storm(fleet, SEED).tempt(150).faults
    assert any("double effects" in fault for fault in faults)
