"""The demo leaves nothing running, however it ends."""

import os
import re
import signal
import socket
import subprocess

from harness import ROOT


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_it_cleans_up_when_its_reader_has_gone():
    """Ctrl-C ends the `tee` of `make demo | tee log` before the demo hears of it."""
    with subprocess.Popen(
        [ROOT / "ops/demo/run"],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as demo:
        seen = ""
        while " serves " not in seen and (line := demo.stdout.readline()):
            seen += line
        ports = [int(port) for port in re.findall(r"127\.0\.0\.1:(\d+)", seen)]
        assert [is_listening(port) for port in ports] == [True, True], seen
        demo.stdout.close()
        os.killpg(demo.pid, signal.SIGTERM)
    assert not any(is_listening(port) for port in ports)
