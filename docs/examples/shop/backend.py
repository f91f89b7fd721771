"""The shop's database, and a stand-in for its language model."""

import sqlite3
import threading

_db = sqlite3.connect(":memory:", check_same_thread=False, isolation_level=None)
_lock = threading.Lock()


def _query(sql, *values):
    with _lock:
        return _db.execute(sql, values).fetchall()


def reset():
    with _lock:
        _db.executescript("""
            DROP TABLE IF EXISTS orders;
            DROP TABLE IF EXISTS refunds;
            CREATE TABLE orders (tenant, id, item, cents);
            CREATE TABLE refunds (tenant, order_id, cents, request_id UNIQUE);
            INSERT INTO orders VALUES ('acme', 17, 'anvil', 4200), ('globex', 17, 'laser', 9900);
        """)


def get_order(tenant, order_id):
    rows = _query("SELECT item, cents FROM orders WHERE tenant = ? AND id = ?", tenant, order_id)
    return {"item": rows[0][0], "cents": rows[0][1]} if rows else None


def refund(tenant, order_id, cents, request_id=None):
    """Pay money back. A repeat with the same request_id pays nothing more."""
    _query("INSERT OR IGNORE INTO refunds VALUES (?, ?, ?, ?)", tenant, order_id, cents, request_id)


def refunds():
    return _query("SELECT tenant, order_id, cents FROM refunds")


def summarise(prompt):
    return f"You asked about: {prompt[-1]}"
