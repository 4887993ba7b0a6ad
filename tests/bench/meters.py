"""What processes and servers have used so far. Each reading is a dict, keyed by label and unit."""

import contextlib
import os
import re
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import descendants, lines

MS_PER_TICK = 1000 / os.sysconf("SC_CLK_TCK")
# Of a record batch: the length of what follows the first 12 bytes, and the number of records.
BATCH_HEADER = struct.Struct(">8xi45xi")


def cpu_ms(pid):
    """Of all its threads, living or not. The id is what clock_getcpuclockid(3) gives."""
    return 1000 * time.clock_gettime(~pid << 3 | 2)


def stat(pid):
    """The fields of proc(5), from the third on."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()


def descendants_cpu_ms(pid):
    """A process that has ended counts towards the one that waited for it."""
    total = 0
    for each in descendants(pid):
        with contextlib.suppress(OSError):
            total += cpu_ms(each) + MS_PER_TICK * sum(map(int, stat(each)[13:15]))
    return total


def memory_mb(pid, field):
    """Of a worker and its launcher. Pages that they share count twice."""
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    statuses = [Path(f"/proc/{each}/status").read_text() for each in (pid, *children)]
    return sum(int(re.search(rf"{field}:\s*(\d+)", each)[1]) for each in statuses) * 1024 / 1e6


def peak_memory_mb(pid):
    return memory_mb(pid, "VmHWM")


@contextlib.contextmanager
def sampling(pid):
    """Gives a list that grows by the time and the resident memory, ten times a second."""
    samples, is_over = [], threading.Event()

    def sample():
        while not is_over.wait(0.1):
            samples.append((time.time(), memory_mb(pid, "VmRSS")))

    with ThreadPoolExecutor() as threads:
        sampler = threads.submit(sample)
        try:
            yield samples
        finally:
            is_over.set()
        sampler.result()


def cores_busy_ms():
    names = {f"cpu{core}" for core in os.sched_getaffinity(0)}
    rows = [line.split() for line in lines(Path("/proc/stat").read_text())]
    busy = (1, 2, 3, 6, 7)  # user, nice, system, irq and softirq
    return MS_PER_TICK * sum(int(row[at]) for row in rows if row[0] in names for at in busy)


def read_cpu(stack, pid):
    return {
        ("CPU of the worker", "ms"): cpu_ms(pid),
        ("CPU of the launcher, the sandbox and the unit", "ms"): descendants_cpu_ms(pid),
        ("CPU of Kafka", "ms"): cpu_ms(stack.pid("kafka")),
        ("CPU of Redis", "ms"): cpu_ms(stack.pid("redis")),
        ("CPU in all, with kernel threads and the client", "ms"): cores_busy_ms(),
    }


def read_redis(stack):
    info = dict(re.findall(r"^(\w+):(?:calls=)?(\d+)", stack.redis("INFO", "all"), re.MULTILINE))
    scripts = sum(int(info.get(f"cmdstat_{name}", 0)) for name in ("eval", "evalsha"))
    return {
        ("Redis: scripts called", ""): scripts,
        ("Redis: commands, with those in scripts", ""): int(info["total_commands_processed"]),
        ("Redis: received", "bytes"): int(info["total_net_input_bytes"]),
        ("Redis: sent", "bytes"): int(info["total_net_output_bytes"]),
        ("Redis: memory kept", "bytes"): int(info["used_memory"]),
    }


def read_topic(fleet, name):
    """From the broker's own files, which also show how the records were batched."""
    size = batches = records = 0
    for segment in (fleet.stack.folder / "kafka").glob(f"{fleet.topic(name)}-*/*.log"):
        data, at = segment.read_bytes(), 0
        while at < len(data):
            length, count = BATCH_HEADER.unpack_from(data, at)
            at, batches, records = at + 12 + length, batches + 1, records + count
        size += len(data)
    return {
        (f"Kafka, {name}: records", ""): records,
        (f"Kafka, {name}: batches", ""): batches,
        (f"Kafka, {name}: stored", "bytes"): size,
    }
