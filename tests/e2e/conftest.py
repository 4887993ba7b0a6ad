"""Fixtures: one real Kafka and Redis for each process, and a fleet of its own for each test."""

import contextlib
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import Fleet, Stack
from machines import is_sanitized, this_host, virtual_machine

# These begin, so that no process is left alone with one of them at the end.
LONGEST_FILES = [
    "test_containment",
    "test_mend",
    "test_changing_logs",
    "test_chaos",
    "test_handover",
    "test_secured_kafka",
    "test_failover",
    "test_warm",
    "test_builds",
    "test_manual",
    "test_docker",
    "test_fleet",
    "test_stopping",
    "test_topics",
    "test_install",
    "test_workspace_commands",
    "test_workspaces",
    "test_deploy",
    "test_receipts",
    "test_rebuild",
    "test_resolving",
    "test_registry",
    "test_delivery",
    "test_audit",
]
# These wait, or repeat what other tests do, so they show the sanitizers little that is new.
RELEASE_ONLY = [
    "test_100_mb_go_in_and_out_in_little_memory",
    "test_a_build_may_outlast_its_lease",
    "test_a_long_queue_of_one_key_is_shown",
    "test_a_rolling_restart_repeats_nothing",
    "test_a_pause_holds_on_every_worker",
    "test_the_runs_of_a_killed_keeper",
    "test_a_run_far_past_the_poll_interval",
    "test_(agents|mounts|secrets).py.*(docker|podman)",
    "test_containment.py.*(podman|rootless|rlimits)",
    "test_(changing_logs|crowding|dependencies|image_builds|programs|rebuild|stopping).py",
    "test_(container_limits|includes|mend|toolchain|warm).py",
    "test_a_bound_topic_counts_from_the_timestamp",
    "test_delayed_requests_outlast",
    "test_(demo|deploy|install|pipeline).py",
    "test_it_(asks_the_engine_of_podman|finds_what_would_lose_data)",
    "test_kafka_out_of_reach_is_named_in_time.command1",
    "test_manual.py",
    "test_the_manuals_example_serves.*go",
    "test_readiness_follows_outages",
    "test_runs_leak_no_process.*(rootless|sidecar|docker)",
    "test_services_out_of_reach_are_each_named",
    "test_shortage.py",
    "test_a_tick_is_skipped_while_the_last_runs",
    "test_a_unit_that_can_never_fit",
    "test_three_workers_keep_reserved_slots",
    "test_a_mend_keeps_a_rerun",
    "test_records_of_a_bound_topic_run_again",
    "test_the_checks_catch_a_worker_without",
    "test_tls_to_a_port_without_it",
    "test_topics.py",
    "test_an_api_never_answers_429",
    "test_a_revocation_lost_files_and_a_failing_build",
    "test_work_that_needs_the_disk_waits.*(inodes|read-only)",
    "test_failover.py",
    "test_workers_follow_kafka_to_a_new_password",
    "test_three_workers_add_and_drop_a_topic",
    "test_a_backlog_of_large_requests_stays_in_the_budget",
    "test_a_results_topic_with_a_low_limit_takes_a_backlog_whole",
    "test_secured_kafka.py",
    "test_guarded_runs_go_on_when_the_master_dies",
    "test_a_version_that_is_revoked_between_claim_and_start",
    "test_ended_runs_keep_a_bounded_amount",
    "test_another_worker_takes_over_from_a_builder",
    "test_a_producer_is_replaced_before",
    "test_a_coding_agent_fixes_a_bug",
    "test_the_skeleton_of_every_mode",
    "test_a_held_topic_with_a_large_backlog",
    "test_a_worker_names_the_service_that_is_out_of_reach",
]


def scratch_folder():
    """Not under /tmp, which a sandbox covers, and open to the users that workers become."""
    path = Path(tempfile.mkdtemp(prefix="runfleet-test.", dir="/var/tmp"))
    path.chmod(0o755)
    return path


@pytest.fixture
def folder():
    path = scratch_folder()
    yield path
    shutil.rmtree(path)


@contextlib.contextmanager
def running_stack(*flags):
    servers = Stack(scratch_folder())
    try:
        servers.up(*flags)
        yield servers
    finally:
        servers.down()
        shutil.rmtree(servers.folder)


@pytest.fixture(scope="session")
def stack():
    with running_stack() as servers:
        yield servers


@pytest.fixture(scope="module")
def cluster():
    """Three brokers. They take long to start, so few files use them."""
    with running_stack("--cluster") as servers:
        yield servers


@pytest.fixture
def fleet(stack, folder):
    members = Fleet(stack, folder)
    yield members
    members.close()
    members.delete_topics()


@pytest.fixture(scope="session")
def guest():
    """A shell in a virtual machine, which boots once for all the files that a process runs."""
    path = scratch_folder()
    try:
        with contextlib.closing(virtual_machine(path)) as shell:
            yield shell
    finally:
        shutil.rmtree(path)


@pytest.fixture(scope="module")
def local():
    with contextlib.closing(this_host()) as shell:
        yield shell


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    ranks = {name: rank for rank, name in enumerate(LONGEST_FILES)}
    items.sort(key=lambda item: ranks.get(item.path.stem, len(ranks)))
    if is_thinned(config):
        items[:] = [item for item in items if not re.search("|".join(RELEASE_ONLY), item.nodeid)]


def is_thinned(config):
    """A test that is asked for by -k runs in any variant."""
    return is_sanitized() and not config.option.keyword


def pytest_terminal_summary(terminalreporter, config):
    if is_thinned(config):
        terminalreporter.line("Left to the release build: RELEASE_ONLY in tests/e2e/conftest.py")
    if "COUNTS_FILE" in os.environ:
        passed, failed, errors, skipped = (
            len(terminalreporter.stats.get(name, []))
            for name in ("passed", "failed", "error", "skipped")
        )
        Path(os.environ["COUNTS_FILE"]).write_text(f"{passed} {failed + errors} {skipped}\n")
