"""The Celery peer's application."""

import os
import sys
import time

from celery import Celery
from work import PEERS_WORK


def connect(socket, has_results=True):
    url = f"redis+socket://{socket}"
    app = Celery(broker=url, backend=url if has_results else None)
    app.conf.update(task_acks_late=True, task_reject_on_worker_lost=True)
    return app


def sandboxed(name, document):
    return {"began": time.time(), "output": PEERS_WORK[name].run_in_bubblewrap(document)}


if __name__ == "__main__":
    app = connect(os.environ["BENCH_REDIS_SOCKET"])
    app.task(name="sandboxed")(sandboxed)
    app.start(sys.argv[1:])
