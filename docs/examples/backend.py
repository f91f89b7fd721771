"""The shop's database. Each tenant numbers its own orders, so many have an order 17."""

import atexit
import sqlite3
import threading

_lock = threading.Lock()
_db = sqlite3.connect(":memory:", check_same_thread=False, isolation_level=None)
atexit.register(_db.close)


def _query(sql, *values):
    with _lock:
        return _db.execute(sql, values).fetchall()


_query("CREATE TABLE orders (tenant, id, address, PRIMARY KEY (tenant, id))")
_query("CREATE TABLE refunds (tenant, order_id, idempotency_key UNIQUE)")


def reset():
    _query("DELETE FROM orders")
    _query("DELETE FROM refunds")


def add_order(tenant, order_id, address):
    _query("INSERT OR REPLACE INTO orders VALUES (?, ?, ?)", tenant, order_id, address)


def get_order(tenant, order_id):
    rows = _query("SELECT address FROM orders WHERE tenant = ? AND id = ?", tenant, order_id)
    return {"address": rows[0][0]} if rows else None


def refund(tenant, order_id, idempotency_key=None):
    _query("INSERT OR IGNORE INTO refunds VALUES (?, ?, ?)", tenant, order_id, idempotency_key)


def count_refunds():
    return _query("SELECT count(*) FROM refunds")[0][0]
