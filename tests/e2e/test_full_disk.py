"""A worker whose --state-dir is full or read-only. Each test mounts a small tmpfs there."""

import contextlib
import errno
import hashlib

import pytest
from harness import IS_ROOT, run, until, verdict
from publishing import Team, answer, listed, write_project
from test_monitoring import Watched

pytestmark = pytest.mark.skipif(not IS_ROOT, reason="mounting a tmpfs takes root")
MIB = 1 << 20
TRUE = {"exec": {"argv": ["true"]}}
SUCCEEDED = ("succeeded", None)


class Disk:
    def __init__(self, path):
        self.path = path

    def remount(self, options):
        run("mount", "-o", f"remount,{options}", self.path)

    def fill(self, content=bytes(MIB // 4)):
        with pytest.raises(OSError) as refusal:
            for number in range(1000):
                (self.path / f"filler-{number}").write_bytes(content)
        assert refusal.value.errno == errno.ENOSPC

    def mend(self):
        self.remount("rw")
        for path in self.path.glob("filler-*"):
            path.unlink()


@pytest.fixture
def disk(fleet):
    path = fleet.folder / "state"
    path.mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=8m,nr_inodes=200,mode=700", "tmpfs", path)
    yield Disk(path)
    with contextlib.ExitStack() as last:
        last.callback(run, "umount", "--lazy", path)
        fleet.close()


def await_waiting(fleet, run_id):
    def status():
        [now] = listed(fleet, "status", run_id)
        assert now["state"] != "finished", now
        return now["waits_for"] == "disk" and now

    return until(status, f"{run_id} to wait for the disk")


@pytest.mark.parametrize(
    ("spoil", "trouble"),
    [
        (Disk.fill, "is full"),
        (lambda disk: disk.fill(b""), "is full"),
        (lambda disk: disk.remount("ro"), "cannot be written"),
    ],
    ids=["bytes", "inodes", "read-only"],
)
def test_work_that_needs_the_disk_waits_and_other_work_goes_on(fleet, disk, spoil, trouble):
    team = Team(fleet)
    team.release("greet", "hello")
    write_project(fleet.units, "built", "echo made >product")
    watched = Watched(fleet, team.trust)
    spoil(disk)
    watched.await_readiness(503, f"its --state-dir {trouble}")
    assert watched.metrics()["disk_available"] == 0
    watched.worker.await_log("Runs that need the --state-dir wait")

    needy = {
        "published": {"unit": "greet"},
        "built": {"unit": "built"},
        "workspace": {**TRUE, "workspace": "w"},
        "files": {**TRUE, "files": [{"path": "a", "text": "a"}]},
    }
    fleet.send(*[{**request, "run_id": name} for name, request in needy.items()])
    assert verdict(fleet.ask(TRUE)) == SUCCEEDED
    watched.await_metric("waiting_requests", len(needy))
    assert str(disk.path) in await_waiting(fleet, "files")["message"]
    until(lambda: trouble in (listed(fleet, "top")[0]["workers"][0]["trouble"] or ""), "the pulse")
    assert len(fleet.results()) == 1

    disk.mend()
    assert [verdict(fleet.result(name)) for name in needy] == [SUCCEEDED] * len(needy)
    watched.await_readiness(200)


def test_what_a_run_has_made_is_kept_when_the_disk_fills_under_it(fleet, disk):
    worker = fleet.start("--allow=exec")
    shell = "touch /shared/starts; until [ -e /shared/all ]; do sleep 0.02; done; "
    shell += "seq 1500000 >data"
    content = "".join(f"{n}\n" for n in range(1, 1500001)).encode()
    digest = hashlib.sha256(content).hexdigest()
    request = {"exec": {"shell": shell}, "mounts": fleet.mounts(), "workspace": "w"}
    fleet.send({**request, "collect": {"globs": ["data"], "max_file_bytes": 16 * MIB}})
    until((fleet.shared / "starts").exists, "the start")
    fleet.open_gate()

    [result] = fleet.results(1)
    assert verdict(result) == SUCCEEDED and len(content) > 8 * MIB
    assert (result["files"][0]["digest"], result["workspace"]["bytes"]) == (digest, len(content))
    assert "they pass through memory" in worker.log()

    large = {"exec": {"shell": "sha256sum data"}, "workspace": "w", "run_id": "large"}
    blob = {**TRUE, "files": [{"path": "data", "blob": digest}]}
    for hopeless in ({**large, "run_id": "early"}, blob):
        result = fleet.ask(hopeless)
        assert verdict(result) == ("failed", "staging_failed")
        assert "take 11 MB, and the whole disk of the worker's --state-dir" in result["message"]

    disk.remount("size=16m")
    (disk.path / "filler-0").write_bytes(bytes(8 * MIB))
    fleet.send(large)
    await_waiting(fleet, "large")
    assert verdict(fleet.ask({**TRUE, "workspace": "small"})) == SUCCEEDED
    disk.mend()
    assert fleet.result("large")["stdout"].startswith(digest)


def test_a_worker_drops_its_own_cache_to_make_room(fleet, disk):
    team = Team(fleet)
    fleet.start(team.trust)
    for number in (*range(4), 0):
        team.release(f"unit-{number}", number, files={"ballast": str(number) * 3 * MIB})
        assert answer(fleet, f"unit-{number}") == number
    team.release("huge", 0, files={"ballast": "x" * 9 * MIB})
    assert answer(fleet, "huge") == "staging_failed"


def test_a_worker_does_not_start_without_room_for_its_units(fleet, disk):
    fleet.unit("large", ["cat"], files={"ballast": "x" * 9 * MIB})
    worker = fleet.start(wait=False)
    worker.await_log("the --state-dir cannot take the unit")
    assert worker.process.wait(30) == 1
    assert list(disk.path.glob("*/*")) == []
