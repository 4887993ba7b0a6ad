"""Refunds an order that was deleted. It gets the row as it was before."""

import os
import subprocess
from typing import Any


def run(order: dict[str, Any]) -> dict[str, Any]:
    effect = f"refund {order['id']} {order['total']}"
    subprocess.run(["/provider/call", os.environ["RUNFLEET_OPERATION_KEY"], effect], check=True)
    return {"order": order["id"], "refunded": order["total"]}
