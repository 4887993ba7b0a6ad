"""What a container sees of its limits, what it tells of them, and what it may leave in a mount."""

import os
import stat

from engines import docker, podman  # noqa: F401
from test_docker import (
    COMMAND,
    SPAWN,
    ask,
    engine,  # noqa: F401
    execute,
    open_sandbox,
    printed,
    shell,
    slot,
    unit,
)

MIB = 1 << 20
MEMORY, PROCESSES, DISK = 1, 2, 4  # As in worker/sandbox/protocol.h.
CLOSED = b"7"
HOG = "perl -e 'push @all, 1 x 1e6 while 1'"


def test_a_run_sees_its_limits_and_has_terminals_and_sync(engine):  # noqa: F811
    script = """
cat /sys/fs/cgroup/memory/memory.limit_in_bytes /sys/fs/cgroup/cpu/cpu.cfs_quota_us
grep -o '/sys/fs/cgroup/memory cgroup r.' /proc/mounts | cut -d' ' -f3
cat /proc/self/oom_score_adj /proc/1/oom_score_adj
python3 -c 'import ctypes, os
print(os.isatty(os.openpty()[1]), ctypes.CDLL(None).syncfs(os.open(".", os.O_RDONLY)))'
touch own && chmod u+s own && echo set-uid
"""
    result = execute(engine, shell(script, limits={"memory_mb": 64, "cpu_cores": 0.5}))
    expected = [str(64 * MIB), "50000", "ro", "1000", "900", "True 0", "set-uid"]
    assert printed(result) == expected


def test_the_helper_tells_which_limit_a_run_met_and_that_a_shortage_was_the_hosts(engine, folder):  # noqa: F811
    def end():
        """Whether anything was killed for memory, and the limits that were met."""
        while (fields := answers.recv(4096).split(b"\0"))[1] != CLOSED:
            pass
        assert fields[2] == b"none", fields
        return int(fields[7]) > 0, int(fields[10])

    def run(script, memory_mb):
        open_sandbox(say, memory_mb, 1, 3)
        with open(os.devnull, "r+b") as nothing:
            step = COMMAND, 3, "sh", "-c", script, 0, "/workspace", 60000, 1, 0, 0, 0, 0, 0
            say(SPAWN, *step, fds=[nothing.fileno()] * 3)
        return end()

    (above,) = (each for each in engine.cgroups if (each / "memory.limit_in_bytes").exists())
    with slot(engine, folder) as (say, answers):
        crowd = "head -c 2M /dev/zero >/tmp/big; for n in 1 2 3 4; do sleep 600 & done"
        assert run(crowd, 64) == (False, PROCESSES | DISK)
        assert run(HOG, 32) == (True, MEMORY)
        room = int((above / "memory.usage_in_bytes").read_text()) + 100 * MIB
        limits = [above / "memory.limit_in_bytes", above / "memory.memsw.limit_in_bytes"]
        limits = [each for each in limits if each.exists()]
        try:
            for each in limits:
                each.write_text(str(room))
            assert run(HOG, 2 * room // MIB) == (True, 0)
        finally:
            for each in reversed(limits):
                each.write_text("-1")


def test_no_set_uid_file_is_left_in_a_writable_mount(engine, folder):  # noqa: F811
    (folder / "data").mkdir()
    os.chown(folder / "data", 4321, 4321)
    source = """
import os
os.chdir("/data")
plain = os.open("plain", os.O_CREAT | os.O_WRONLY, 0o644)
os.chmod("plain", 0o1755)
os.open("plain", os.O_RDONLY, 0o6755)
for attempt in (
    lambda: os.chmod("plain", 0o4755),
    lambda: os.chmod("plain", 0o2755, dir_fd=os.open(".", os.O_RDONLY)),
    lambda: os.fchmod(plain, 0o4755),
    lambda: os.open("made", os.O_CREAT | os.O_WRONLY, 0o4755),
    lambda: os.open(".", os.O_TMPFILE | os.O_WRONLY, 0o4755),
    lambda: os.mknod("node", 0o104755),
):
    try: attempt()
    except PermissionError: print("refused")
"""
    volumes = {"volumes": {"/data": f"{folder}/data"}}
    requests = [
        unit(folder, name, ["python3", "-c", source], {**volumes, **options})
        for name, options in (("fresh", {}), ("named", {"name": "named"}))
    ]
    flags = [f"--allow-mount={folder}/data:rw", "--allow-container=name"]
    for result in ask(engine, folder, *requests, flags=flags):
        assert printed(result) == ["refused"] * 6
    assert [stat.S_IMODE(each.stat().st_mode) for each in (folder / "data").iterdir()] == [0o1755]
