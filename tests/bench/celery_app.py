"""The Celery peer's application.

usage: celery_app.py WORK CELERY_ARGUMENT..."""

import os
import sys
import time

import functions
from celery import Celery
from work import PEERS_WORK


def connect(socket, has_results=True):
    url = f"redis+socket://{socket}"
    app = Celery(broker=url, backend=url if has_results else None)
    app.conf.update(task_acks_late=True, task_reject_on_worker_lost=True)
    return app


def serve(work):
    call = getattr(functions, work.function) if work.function else work.run_in_bubblewrap

    def task(document):
        return {"began": time.time(), "output": call(document)}

    app = connect(os.environ["BENCH_REDIS_SOCKET"])
    app.task(name="task")(task)
    app.start(sys.argv[2:])


if __name__ == "__main__":
    serve(PEERS_WORK[sys.argv[1]])
