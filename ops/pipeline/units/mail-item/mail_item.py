"""Tells the customer that one item is on its way. The order has that item in place of its list."""

import os
import subprocess
from typing import Any


def run(order: dict[str, Any]) -> dict[str, Any]:
    item, day = order["items"], order["placed_at"][:10]
    effect = f"mail {order['id']} to {order['email']}: the {item['name']} of {day} is on its way"
    subprocess.run(["/provider/call", os.environ["RUNFLEET_OPERATION_KEY"], effect], check=True)
    return {"order": order["id"], "email": order["email"]}
