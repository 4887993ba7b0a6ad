"""A verifier written from docs/audit-format.md, with Python and the openssl command.

usage: outside_verifier.py EXPORT KEY.pub...

Prints how many records are sealed, and exits 0 if there is one and no fault.
"""

import hashlib
import json
import subprocess
import sys
import tempfile
from collections import defaultdict


def key_id(path):
    der = subprocess.check_output(["openssl", "pkey", "-pubin", "-in", path, "-outform", "DER"])
    return hashlib.sha256(der[-32:]).hexdigest()[:16]


def is_signed(line, seal, keys):
    tail = f',"signature":"{seal.get("signature")}"}}'.encode()
    if seal.get("key_id") not in keys or not line.endswith(tail):
        return False
    with tempfile.NamedTemporaryFile() as message, tempfile.NamedTemporaryFile() as signature:
        message.write(line.removesuffix(tail))
        signature.write(bytes.fromhex(seal["signature"]))
        message.flush()
        signature.flush()
        files = ["-inkey", keys[seal["key_id"]], "-in", message.name, "-sigfile", signature.name]
        argv = ["openssl", "pkeyutl", "-verify", "-pubin", "-rawin", *files]
        return subprocess.run(argv, capture_output=True, check=False).returncode == 0


def verify(export, keys):
    """Gives the number of sealed records, and the lines at which something is wrong."""
    chains, seen, ended, unsealed = {}, set(), set(), defaultdict(int)
    sealed, faults, holes, abandoned = 0, [], [], {}
    for number, line in enumerate(export.removeprefix(b"\xef\xbb\xbf").splitlines(), 1):
        digest = hashlib.sha256(line).hexdigest()
        if not line.strip() or digest in seen:
            continue
        seen.add(digest)
        try:
            record = json.loads(line)
            chain, seq, _ = record["chain"], record["seq"], record["prev"]
        except (ValueError, KeyError, TypeError):
            faults.append(number)
            continue

        length, head = chains.get(chain, (seq, record["prev"]))
        if seq > length:
            holes.append((chain, length, number))
        elif (seq, record["prev"]) != (length, head):
            faults.append(number)
        if chain in ended and record["event"] != "seal":
            faults.append(number)
        if record["event"] in ("worker_stopped", "command_ended"):
            ended.add(chain)
        chains[chain] = (seq + 1, digest)
        unsealed[chain] += 1
        abandoned.update({old["chain"]: old["length"] for old in record.get("abandons", [])})
        if record["event"] == "seal" and is_signed(line, record, keys):
            sealed += unsealed.pop(chain)
        elif record["event"] == "seal":
            faults.append(number)
    faults += [line for chain, seq, line in holes if seq < abandoned.get(chain, seq + 1)]
    return sealed, faults


if __name__ == "__main__":
    with open(sys.argv[1], "rb") as file:
        count, wrong = verify(file.read(), {key_id(path): path for path in sys.argv[2:]})
    print(count)
    sys.exit(f"faults at the lines {wrong}" if wrong or not count else 0)
