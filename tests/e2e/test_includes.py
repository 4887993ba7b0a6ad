"""The lint that holds folders to including each other one way only, on small trees of its own."""

import subprocess

import pytest
from harness import ROOT

SOUND = {
    "shared/base/text.h": [],
    "shared/store/keys.h": ["shared/base/text.h"],
    "shared/store/receipt/epoch.h": ["shared/store/keys.h"],
    "worker/main.c": ["worker/core/run.h", "worker/sandbox/docker/engine.h"],
    "worker/core/run.h": ["worker/plan/plan.h", "shared/store/keys.h"],
    "worker/plan/plan.h": ["worker/sandbox/protocol.h"],
    "worker/sandbox/protocol.h": [],
    "worker/sandbox/docker/engine.h": ["worker/sandbox/protocol.h"],
    "producer/client/send.h": ["shared/base/text.h"],
}


def lint(root, files):
    for name, targets in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        lines = ["#include <stdio.h>", *(f'#include "{target}"' for target in targets)]
        (root / name).write_text("\n".join(lines))
    command = [ROOT / ".ci/includes.py", root]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return done.returncode, done.stderr


def test_a_tree_whose_includes_point_one_way_passes(tmp_path):
    assert lint(tmp_path, SOUND) == (0, "")


@pytest.mark.parametrize(
    ("source", "target", "reason"),
    [
        ("shared/base/a.c", "shared/store/keys.h", "shared/store is above shared/base"),
        ("shared/base/a.c", "worker/core/run.h", "shared/ may not include worker/"),
        ("worker/core/a.c", "producer/client/send.h", "worker/ may not include producer/"),
        ("producer/a.c", "worker/core/run.h", "producer/ may not include worker/"),
        ("shared/new/a.c", "shared/base/text.h", "shared/new is no floor"),
    ],
)
def test_an_include_that_points_up_is_named(tmp_path, source, target, reason):
    status, errors = lint(tmp_path, {**SOUND, source: [target]})
    assert status == 1
    [line] = errors.splitlines()
    assert line.startswith(f"{source}:2: includes {target}: {reason}")


@pytest.mark.parametrize(
    ("source", "written", "target"),
    [
        ("worker/plan/a.c", "worker/core/run.h", "worker/core/run.h"),
        ("worker/plan/a.c", "../core/run.h", "worker/core/run.h"),
        ("worker/sandbox/docker/a.c", "worker/core/run.h", "worker/core/run.h"),
        ("worker/sandbox/a.c", "docker/engine.h", "worker/sandbox/docker/engine.h"),
        ("shared/store/a.c", "shared/store/receipt/epoch.h", "shared/store/receipt/epoch.h"),
    ],
)
def test_the_rarest_include_of_a_cycle_is_named(tmp_path, source, written, target):
    twice = {name: targets * 2 for name, targets in SOUND.items()}
    status, errors = lint(tmp_path, {**twice, source: [written]})
    assert status == 1
    [line] = errors.splitlines()
    assert line.startswith(f"{source}:2: includes {target}: this closes the cycle ")


def test_a_folder_without_sources_does_not_pass(tmp_path):
    status, errors = lint(tmp_path, {})
    assert (status, "has no sources" in errors) == (1, True)
