"""A config file that only root may read, laid out as Kubernetes mounts a ConfigMap."""

import itertools
import json
import os
import re
import shutil
import signal

from certificates import private_file
from harness import until

OUTCOME = re.compile(r"(?:reloaded the config|the reload is refused).*")


class Config:
    def __init__(self, fleet, **settings):
        self.folder = fleet.folder / "settings"
        self.folder.mkdir(0o700)
        self.numbers = itertools.count()
        (self.folder / "runfleet.yaml").symlink_to("..data/runfleet.yaml")
        self.flag = f"--config={self.folder}/runfleet.yaml"
        self.write(**settings)

    def write(self, **settings):
        self.write_text(json.dumps(settings))

    def write_text(self, text):
        number = next(self.numbers)
        (self.folder / f"..{number}").mkdir(0o700)
        private_file(self.folder / f"..{number}/runfleet.yaml", text)
        (self.folder / "..next").symlink_to(f"..{number}")
        os.replace(self.folder / "..next", self.folder / "..data")
        shutil.rmtree(self.folder / f"..{number - 1}", ignore_errors=True)


def outcomes(worker):
    return OUTCOME.findall(worker.log())


def try_reload(worker):
    """Gives the line in which the worker tells how it went."""
    count = len(outcomes(worker))
    worker.process.send_signal(signal.SIGHUP)
    until(lambda: outcomes(worker)[count:] or worker.process.poll() is not None, "a reload")
    assert worker.process.poll() is None, worker.log()
    return outcomes(worker)[count]


def reload(worker):
    outcome = try_reload(worker)
    assert outcome.startswith("reloaded the config"), outcome
    return outcome
