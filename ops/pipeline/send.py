"""Stands for Debezium: writes a day's changes of the table `orders` to Kafka, in Avro.

usage: ops/confluent/python ops/pipeline/send.py BROKERS REGISTRY_URL
"""

import sys
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import confluent_kafka as kafka  # type: ignore[import-not-found]
from confluent_kafka.schema_registry import (  # type: ignore[import-not-found]
    SchemaRegistryClient,
    avro,
)

Row = dict[str, Any]

TOPIC = "shop.public.orders"
SOURCE = {"connector": "postgresql", "name": "shop", "db": "shop", "schema": "public"}
PRICES = {"kettle": Decimal("24.90"), "teapot": Decimal("18.50"), "mug": Decimal("6.00")}


def order(number: int) -> Row:
    """It has one, two or three items."""
    items = list(PRICES.items())[: 1 + number % 3]
    return {
        "id": number,
        "email": f"customer{number}@example.com",
        "status": "new",
        "note": None,
        "placed_at": datetime(2030, 1, 31, 9, number % 60, tzinfo=UTC),
        "total": sum(price for _, price in items),
        "items": [{"name": name, "price": price} for name, price in items],
    }


def changes() -> Iterator[tuple[str, Row | None, Row | None]]:
    """The `op` of each, and its row before and after."""
    yield "r", None, order(1000)  # From the first snapshot of the table. It was paid long ago.
    for number in range(1001, 1013):
        yield "c", None, order(number)
    for number in range(1001, 1007):
        shipped = order(number) | {"status": "shipped"}
        yield "u", order(number), shipped
        yield "u", shipped, shipped | {"note": "left with a neighbour"}
    for number in (1011, 1012):
        yield "d", order(number), None


def main(brokers: str, registry_url: str) -> None:
    registry = SchemaRegistryClient({"url": registry_url})
    key_schema, value_schema = (
        Path(__file__).with_name(name).read_text() for name in ("key.avsc", "value.avsc")
    )
    producer = kafka.SerializingProducer(
        {
            "bootstrap.servers": brokers,
            "enable.idempotence": True,
            "key.serializer": avro.AvroSerializer(registry, key_schema),
            "value.serializer": avro.AvroSerializer(registry, value_schema),
        }
    )
    outcomes: list[Any] = []

    def send(key: Row, value: Row | None) -> None:
        producer.produce(TOPIC, key, value, on_delivery=lambda error, _: outcomes.append(error))

    for lsn, (op, before, after) in enumerate(changes(), 1):
        key = {"id": (after or before or {})["id"]}
        source = SOURCE | {"table": "orders", "lsn": lsn}
        # `ts_ms` is when the connector read the change, so a repeat is not the same bytes.
        now_ms = time.time_ns() // 1_000_000
        send(key, {"before": before, "after": after, "source": source, "op": op, "ts_ms": now_ms})
        if op == "d":
            send(key, None)
    if producer.flush(60) or any(outcomes):
        sys.exit(f"Kafka did not take every record: {next(filter(None, outcomes), 'no answer')}")
    print(f"Sent {len(outcomes)} records to {TOPIC}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
