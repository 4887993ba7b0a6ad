"""The functions that Runfleet's native units and Celery's tasks both call."""

import functools
import os
import sqlite3

import numpy

WEIGHTS = numpy.arange(16)


def weigh(document):
    return {"n": int((WEIGHTS * document["n"]).sum())}


@functools.cache
def database():
    """In WAL mode with this setting a commit waits for no disk, which suits one row a task best."""
    connection = sqlite3.connect(os.environ.get("BENCH_ROWS", "/shared/rows.db"), timeout=60)
    connection.execute("PRAGMA synchronous = NORMAL")
    return connection


def store_all(documents):
    outputs = [weigh(each) for each in documents]
    rows = [(given["n"], output["n"]) for given, output in zip(documents, outputs, strict=True)]
    with database() as transaction:
        transaction.executemany("INSERT OR REPLACE INTO rows VALUES (?, ?)", rows)
    return outputs


def store(document):
    return store_all([document])[0]


def store_batch(batch):
    return {"outputs": store_all(batch["inputs"])}
