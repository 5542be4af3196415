"""A one-customer bank in a SQLite file, standing in for a real back end. Delete the file to start over."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

PIN = "4821"

SCHEMA = """
CREATE TABLE IF NOT EXISTS accounts (name TEXT PRIMARY KEY, cents INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS cards (kind TEXT PRIMARY KEY, last_digits TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS orders (reference INTEGER PRIMARY KEY, what TEXT NOT NULL);
INSERT OR IGNORE INTO accounts VALUES ('checking', 124050), ('savings', 830000);
INSERT OR IGNORE INTO cards VALUES ('debit', '7305'), ('credit', '9162');
"""


@contextmanager
def transaction() -> Iterator[sqlite3.Connection]:
    folder = Path(os.environ.get("MAESTRO_DATA_DIR") or ".maestro")
    folder.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(folder / "bank.sqlite")) as database, database:
        database.executescript(SCHEMA)
        yield database


def place_order(database: sqlite3.Connection, what: str) -> int:
    """Records what was done, and returns its reference number."""
    query = "INSERT INTO orders VALUES ((SELECT coalesce(max(reference), 500) + 1 FROM orders), ?)"
    return database.execute(query, (what,)).lastrowid or 0


def dollars(cents: int) -> str:
    return f"${cents / 100:,.2f}"
