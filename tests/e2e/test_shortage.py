"""A worker whose cgroup has less memory than its runs may take together."""

import shutil

import pytest
from harness import descendants, until, verdict, write_unit
from legs import GATE, V1, Sidecar
from machines import is_sanitized
from publishing import write_project

LIMIT_BYTES = 256 << 20
GUARDED = {"output_mode": "text_stdout", "side_effect": True}


class Limited(V1):
    def prepare(self):
        prefix = super().prepare()
        self.shell(f"echo {LIMIT_BYTES} >{self.cgroups[0]}/memory.limit_in_bytes")
        return prefix


def parent_of(leg, pid):
    return leg.shell(f"awk '/^PPid/ {{ print $2 }}' /proc/{pid}/status").strip()


def test_the_files_of_a_killed_run_leave_room_for_the_worker(local, folder):
    """The run's init is stopped, so the files stay, as they do for a moment on a busy host."""
    if is_sanitized():
        pytest.skip("a sanitized worker outgrows its reserve")
    write_unit(folder, "fills", f"{GATE} 600; exec head -c 255M /dev/zero >big", **GUARDED)
    write_unit(folder, "idle", "true", **GUARDED)
    with Limited(local) as leg:
        leg.open(folder)
        (gate,) = leg.hold("fills")
        command = parent_of(leg, gate)
        init = parent_of(leg, command)
        leg.shell(f"kill -STOP {init}")
        try:
            leg.open_gates([gate])
            until(lambda: "zombie" in leg.shell(f"cat /proc/{command}/status"), "the kill")
            leg.shell(f"({leg.join()} exec perl -e '$a = 1; $a x= 10 << 20')")
        finally:
            leg.shell(f"kill -CONT {init}")
        assert verdict(leg.receive()) == ("failed", "host_out_of_memory")
        assert leg.ask("idle")["status"] == "succeeded"


class LimitedSidecar(Limited, Sidecar):
    """Only the sidecar joins the cgroup, so the worker itself has no limit."""

    sidecar = None

    def join(self):
        return "" if self.sidecar else super().join()


@pytest.mark.parametrize("kind", [Limited, LimitedSidecar])
def test_by_default_runs_stay_within_the_memory_of_their_cgroup(local, folder, kind):
    hog = "perl -e '$a = 1; $a x= 200 << 20'"
    write_unit(folder, "hog", hog, **GUARDED)
    write_unit(folder, "large", "true", resource_limits={"memory_mb": 177}, **GUARDED)
    with kind(local) as leg:
        leg.budget = ""
        leg.open(folder)
        hog, large = leg.ask("hog"), leg.ask("large")
    assert verdict(hog) == ("failed", "out_of_memory")
    assert hog["sandbox"]["limits"]["memory_mb"] == 176
    assert verdict(large) == ("rejected", "exceeds_memory_budget")


def test_a_run_whose_sandbox_got_no_memory_starts_again(local, folder):
    """The kernel refuses a new cgroup only now and then, so strace answers in its place."""
    if not shutil.which("strace"):
        pytest.skip("it takes strace")
    unguarded = {**GUARDED, "side_effect": False}
    write_unit(folder, "idle", "true", **unguarded)
    write_unit(folder, "smaller", "true", resource_limits={"memory_mb": 64}, **unguarded)
    with V1(local) as leg:
        leg.open(folder)
        leg.ask("idle")
        keeper = descendants(leg.pid)[-1]
        strace = f"strace -p {keeper} -o /dev/null -e inject=mkdirat:error=ENOMEM"
        leg.shell(f"touch trace; {strace} 2>trace 7>&- 8<&- & :")  # It ends with the keeper.
        until(lambda: "attached" in leg.shell("cat trace"), "strace")
        result = leg.ask("smaller")  # Another limit takes a new cgroup.
    assert (result["status"], result["attempt"]) == ("succeeded", 2)


def test_a_build_that_a_shortage_kills_is_made_again(local, folder):
    """The shell hides the kill, and would leave an empty product."""
    build = "perl -e '$a = 1; $a x= 60 << 20; print length $a' | cat >product"
    write_project(folder, "large", build)
    write_unit(folder, "idle", "true", **GUARDED)
    with V1(local) as leg:
        leg.open(folder)
        leg.ask("idle")
        with leg.short_of_memory():
            leg.send("large")
            until(lambda: "will be built again" in leg.shell("cat log"), "the first build's end")
        result = leg.receive()
    assert (result["stdout"], result["attempt"]) == (str(60 << 20), 1), result["message"]
