"""A build is not reused on a host whose libraries differ."""

import json
from pathlib import Path

import pytest
from harness import BIN, IS_ROOT, host_flags, run
from publishing import write_project

PACKAGES = Path("/var/lib/dpkg/status")


@pytest.mark.skipif(not (IS_ROOT and PACKAGES.exists()), reason="it takes root, and dpkg's list")
def test_an_upgraded_package_changes_a_builds_key(folder):
    write_project(folder / "units", "built", "echo made >product")
    listing = folder / "status"

    def key_with(version):
        listing.write_text(f"Package: libssl-dev\nVersion: {version}\n")
        script = f'mount --bind {listing} {PACKAGES} && exec "$@"'
        worker = (BIN / "runfleet-worker", "once", f"--units={folder}/units", *host_flags())
        done = run("unshare", "-m", "sh", "-c", script, "sh", *worker, stdin='{"unit": "built"}')
        return json.loads(done.stdout)["sandbox"]["cache_key"]

    assert key_with("3.0.1") == key_with("3.0.1") != key_with("3.0.2")
