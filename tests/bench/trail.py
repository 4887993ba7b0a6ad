"""`audit verify` on one core, against sha256sum of the same bytes.

A loaded worker's trail is the pattern: its events and its batches are repeated in new chains, which
are sealed with the same key, until there are enough records."""

import hashlib
import itertools
import json
import os
import subprocess
import time

import ours
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from figures import Figure, Table, Target
from harness import BIN
from work import CAT, WrongAnswer

CHAINS = 8
RECORDS_PER_SECOND = 100_000
MEMORY_PERCENT_MAX = 125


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


def time_verify(fleet, key, size, *flags):
    argv = [BIN / "runfleet", "audit", "verify", f"--key={key}.pub", *flags]
    output, seconds, memory = on_one_core(argv, fleet.env)
    report = json.loads(output)
    if not report["verified"] or report["records"] != size:
        raise WrongAnswer(f"of {size} good records, `audit verify` said {report}")
    return size / seconds, memory


def measure(bench, loaded, size):
    """Gives the figures of rate and of memory, by source, and a description of the trail."""
    fleet = bench.new_fleet(1)
    export = fleet.folder / "export.jsonl"
    batch = write_export(loaded, export, size)
    fleet.create_topics()
    fleet.stack.kcat("-P", "-t", fleet.topic("audit"), "-p", 0, "-l", export)
    sources = {"an export": [f"--file={export}"], "the topic": []}
    rates = {name: Figure(f"From {name}", "records/s", []) for name in sources}
    memories = {name: Figure(f"Memory, {size:,} from {name}", "MiB", []) for name in sources}
    rates["peer"] = Figure("`sha256sum` of the export", "records/s", [])
    for _ in range(bench.rounds):
        rates["peer"].rounds.append(size / on_one_core(["sha256sum", export], None)[1])
        for name, flags in sources.items():
            rate, memory = time_verify(fleet, loaded.key, size, *flags)
            rates[name].rounds.append(rate)
            memories[name].rounds.append(memory)
    shape = (
        f"{size:,} records of {export.stat().st_size // size} bytes, a seal in every {batch:.1f}"
    )
    export.unlink()
    return rates, memories, shape


def verify(bench):
    """`audit verify` on one core, from an export and from the topic"""
    loaded = ours.drain(bench, CAT, bench.size(1000)).fleet
    _, small, _ = measure(bench, loaded, bench.size(100_000))
    rates, large, shape = measure(bench, loaded, bench.size(1_000_000))
    targets = []
    for name in small:
        label, growth = f"`audit verify` from {name}", large[name].median / small[name].median
        targets += [
            Target(label, rates[name].median, " records/s", RECORDS_PER_SECOND),
            Target(
                f"{label}: memory for ten times as much", 100 * growth, "%", most=MEMORY_PERCENT_MAX
            ),
        ]
    method = f"On one core: {shape}. They repeat a loaded worker's own, in {CHAINS} new chains."
    figures = [*rates.values(), *small.values(), *large.values()]
    return [Table("Verifying the audit trail", method, figures, targets)]
