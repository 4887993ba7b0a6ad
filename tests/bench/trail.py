"""`audit verify` on one core, against sha256sum of the same bytes.

A loaded worker's trail is the pattern: its events and its batches are repeated in new chains, which
are sealed with the same key, until there are enough records."""

import hashlib
import itertools
import json
import os
import statistics
import subprocess
import time

from cryptography.hazmat.primitives.serialization import load_pem_private_key
from harness import BIN, Fleet

SIZES = (100_000, 1_000_000)
CHAINS = 8
RECORDS_PER_SECOND = 100_000
GROWTH_MAX = 1.25


def repeat_chain(pattern, key, chain):
    prev = "null"
    for seq, record in enumerate(itertools.cycle(pattern)):
        link = f'{{"schema":"runfleet.audit/1","chain":"{chain}","seq":{seq},"prev":{prev},'
        text = (link + record[record.index('"event":') :]).encode()
        if b'"event":"seal"' in text:
            signed = text[: text.index(b',"signature"')]
            text = signed + b',"signature":"%s"}' % key.sign(signed).hex().encode()
        prev = f'"{hashlib.sha256(text).hexdigest()}"'
        yield text + b"\n"


def write_export(fleet, path, size):
    pattern = [record for record in fleet.read("audit") if "worker_stopped" not in record]
    key = load_pem_private_key(fleet.key.read_bytes(), None)
    chains = [repeat_chain(pattern, key, f"{number:032x}") for number in range(CHAINS)]
    with path.open("wb") as file:
        file.writelines(
            itertools.islice(itertools.chain.from_iterable(zip(*chains, strict=True)), size)
        )
    return len(pattern) / sum('"event":"seal"' in record for record in pattern)


def on_one_core(argv, env):
    """Gives the output, the seconds that passed, and the peak memory in MiB."""
    core = str(max(os.sched_getaffinity(0)))
    began = time.monotonic()
    timed = ["taskset", "-c", core, "/usr/bin/time", "-f", "%M", *argv]
    done = subprocess.run(timed, env=env, capture_output=True, text=True, check=True)
    return done.stdout, time.monotonic() - began, int(done.stderr.split()[-1]) / 1024


def time_verify(fleet, key, size, rounds, *flags):
    argv = [BIN / "runfleet", "audit", "verify", f"--key={key}.pub", *flags]
    outputs, seconds, memories = zip(
        *[on_one_core(argv, fleet.env) for _ in range(rounds)], strict=True
    )
    for report in map(json.loads, outputs):
        assert report["verified"] and report["records"] == size, report
    return size / statistics.median(seconds), max(memories)


def measure(loaded, rounds):
    """Prints the figures, and gives whether they meet their targets."""
    rates, memories = {}, {}
    for size in SIZES:
        folder = loaded.folder / str(size)
        folder.mkdir()
        export, fleet = folder / "export.jsonl", Fleet(loaded.stack, folder)
        batch = write_export(loaded, export, size)
        fleet.create_topics()
        fleet.stack.kcat("-P", "-t", fleet.topic("audit"), "-p", 0, "-l", export)
        peer = size / statistics.median(
            on_one_core(["sha256sum", export], None)[1] for _ in range(rounds)
        )
        print(
            f"{size} records of {export.stat().st_size // size} bytes, a seal in every {batch:.1f}"
        )
        for source, flags in (("export", [f"--file={export}"]), ("topic", [])):
            rate, memory = time_verify(fleet, loaded.key, size, rounds, *flags)
            rates[source, size], memories[source, size] = rate, memory
            print(
                f"  audit verify, {source:6}{rate:8.0f} records/s on one core, "
                f"{rate / peer:.2f} times sha256sum, in {memory:.1f} MiB"
            )
        export.unlink()

    small, large = SIZES
    return all(
        rates[source, large] >= RECORDS_PER_SECOND
        and memories[source, large] <= GROWTH_MAX * memories[source, small]
        for source in ("export", "topic")
    )
