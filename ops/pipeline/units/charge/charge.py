"""Charges a new order. Its total is a decimal, and so arrives as a string such as "24.90"."""

import os
import subprocess
from typing import Any


def run(order: dict[str, Any]) -> dict[str, Any]:
    effect = f"charge {order['id']} {order['total']}"
    subprocess.run(["/provider/call", os.environ["RUNFLEET_OPERATION_KEY"], effect], check=True)
    return {"order": order["id"], "charged": order["total"]}
