"""The mock of a schema registry, and the real serializers of confluent-kafka."""

import contextlib
import subprocess
import sys
import threading
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[2] / "ops/confluent"
sys.path.append(str(FOLDER))

import mock_registry  # noqa: E402


@contextlib.contextmanager
def serve_registry(tls=None):
    with mock_registry.MockRegistry(tls=tls) as registry:
        threading.Thread(target=registry.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield registry
        finally:
            registry.shutdown()


def run_with_confluent(*arguments, stdin=""):
    """Runs a Python that has confluent-kafka, and gives its output. The first call installs it."""
    done = subprocess.run(
        [FOLDER / "python", *arguments], input=stdin, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
