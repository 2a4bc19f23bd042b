"""Makes a savepoint wait for SQLite's write lock. The embedded Airflow imports this at start-up.

A transaction that begins with a savepoint, reads and then writes fails immediately with "database
is locked" if another process wrote in between, whatever the timeout. `backfill create` is one.
"""

import sqlite3

from sqlalchemy import Connection, Engine, event


@event.listens_for(Engine, "savepoint")
def acquire_write_lock(connection: Connection, _name: str | None) -> None:
    driver = connection.connection.dbapi_connection
    if isinstance(driver, sqlite3.Connection) and not driver.in_transaction:
        driver.execute("BEGIN IMMEDIATE")
