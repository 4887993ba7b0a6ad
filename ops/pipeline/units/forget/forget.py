"""Takes an order out of the search index. It gets the key of the tombstone."""

import os
import subprocess
from typing import Any


def run(key: dict[str, Any]) -> dict[str, Any]:
    effect = f"forget {key['id']}"
    subprocess.run(["/provider/call", os.environ["RUNFLEET_OPERATION_KEY"], effect], check=True)
    return {"order": key["id"]}
