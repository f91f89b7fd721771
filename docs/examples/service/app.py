"""The assistant as a web service for many tenants."""

import asyncio
import sqlite3
from contextlib import asynccontextmanager, closing

from assistant import Assistant
from fastapi import FastAPI
from routes import router

SCHEMA = """
PRAGMA foreign_keys = ON;
CREATE TABLE IF NOT EXISTS threads (id TEXT PRIMARY KEY, tenant TEXT, user TEXT, title TEXT, share_token TEXT UNIQUE);
CREATE TABLE IF NOT EXISTS messages (thread TEXT REFERENCES threads ON DELETE CASCADE, role TEXT, content TEXT);
CREATE TABLE IF NOT EXISTS files (
    id INTEGER PRIMARY KEY AUTOINCREMENT, thread TEXT REFERENCES threads ON DELETE CASCADE, name TEXT, text TEXT
);
"""


def create_app(http, database="assistant.db"):
    """``http`` is an ``httpx.AsyncClient`` whose base URL is the model's. It also calls the bank."""

    @asynccontextmanager
    async def lifespan(app):
        with closing(sqlite3.connect(database, isolation_level=None)) as db:
            db.row_factory = sqlite3.Row
            db.executescript(SCHEMA)
            app.state.assistant = Assistant(db, http)
            worker = asyncio.create_task(app.state.assistant.write_titles())
            yield
            worker.cancel()

    app = FastAPI(title="Shop assistant", lifespan=lifespan)
    app.include_router(router)
    return app
