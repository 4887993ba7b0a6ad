"""Reports what the provider has taken in so far."""

import os
import subprocess
from decimal import Decimal
from pathlib import Path
from typing import Any


def total(kind: str) -> Decimal:
    effects = [path.read_text().split() for path in Path("/provider/effects").iterdir()]
    return sum((Decimal(words[2]) for words in effects if words[0] == kind), Decimal("0.00"))


def run(_: dict[str, Any]) -> dict[str, Any]:
    takings = total("charge") - total("refund")
    effect = f"summary {os.environ['RUNFLEET_TICK']} {takings}"
    subprocess.run(["/provider/call", os.environ["RUNFLEET_OPERATION_KEY"], effect], check=True)
    return {"takings": takings}
