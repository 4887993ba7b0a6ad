"""Fixtures: one real Kafka and Redis for all tests, and a fleet of its own for each."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import Fleet, Stack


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


@pytest.fixture(scope="session")
def stack():
    servers = Stack(scratch_folder())
    try:
        servers.up()
        yield servers
    finally:
        servers.down()
        shutil.rmtree(servers.folder)


@pytest.fixture
def fleet(stack, folder):
    members = Fleet(stack, folder)
    yield members
    members.close()


def pytest_terminal_summary(terminalreporter):
    if "COUNTS_FILE" in os.environ:
        passed, failed, errors, skipped = (
            len(terminalreporter.stats.get(name, []))
            for name in ("passed", "failed", "error", "skipped")
        )
        Path(os.environ["COUNTS_FILE"]).write_text(f"{passed} {failed + errors} {skipped}\n")
