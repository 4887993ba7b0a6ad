"""The consumer peer: what a team would write itself. A batch's offsets are committed once all its
results are acknowledged, so it loses no request. It keeps no key order, limits or audit trail.

usage: consumer.py BROKERS FLEET WORK THREADS"""

import json
import signal
import sys
from datetime import UTC, datetime
from multiprocessing.pool import ThreadPool

from confluent_kafka import Consumer, Producer
from work import PEERS_WORK

BATCH = 500
brokers, fleet, name, threads = sys.argv[1:]
common = {"bootstrap.servers": brokers, "log_level": 3}
manual = {"enable.auto.commit": False, "auto.offset.reset": "earliest"}
consumer = Consumer({**common, **manual, "group.id": fleet})
producer = Producer({**common, "enable.idempotence": True, "linger.ms": 50})


def answer(message):
    received_at = datetime.now(UTC).isoformat(timespec="microseconds")
    request = json.loads(message.value())
    output = PEERS_WORK[name].run_in_bubblewrap(request["input"])
    result = {"run_id": request["run_id"], "output": output, "received_at": received_at}
    producer.produce(f"{fleet}.results", json.dumps(result), request["run_id"])


signal.signal(signal.SIGTERM, lambda *_: sys.exit())
producer.list_topics(f"{fleet}.results")
consumer.subscribe([f"{fleet}.requests"])
try:
    with ThreadPool(int(threads)) as pool:
        while True:
            if batch := consumer.consume(BATCH, 0.01):
                pool.map(answer, batch, chunksize=1)
                producer.flush()
                consumer.commit()
finally:
    consumer.close()
