"""Asks for a review. It gets the output of the mail for the order's first item."""

import os
import subprocess
from typing import Any


def run(mailed: dict[str, Any]) -> dict[str, Any]:
    effect = f"remind {mailed['order']} to {mailed['email']}: how do you like it?"
    subprocess.run(["/provider/call", os.environ["RUNFLEET_OPERATION_KEY"], effect], check=True)
    return {"order": mailed["order"]}
