"""Turns an order's lines into its total, with tax, in whole cents."""

import json
import sys


def main() -> None:
    order = json.load(sys.stdin)
    net = sum(line["quantity"] * line["cents"] for line in order["lines"])
    tax = (net * order["tax_percent"] + 50) // 100
    json.dump(
        {"order_id": order["order_id"], "net": net, "tax": tax, "total": net + tax}, sys.stdout
    )


main()
