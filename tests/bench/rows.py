"""The SQLite database that the contenders of the `batch` part fill."""

import contextlib
import sqlite3

FILE = "rows.db"


def create(folder):
    """Each of Runfleet's slots has a user of its own, and all of them write here."""
    with contextlib.closing(sqlite3.connect(folder / FILE)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("CREATE TABLE rows (n INTEGER PRIMARY KEY, answer INTEGER NOT NULL)")
    folder.chmod(0o777)
    (folder / FILE).chmod(0o666)


def read(folder):
    """Gives each row as a request's number and its output."""
    with contextlib.closing(sqlite3.connect(folder / FILE)) as database:
        return [(n, {"n": answer}) for n, answer in database.execute("SELECT n, answer FROM rows")]
