"""The service's routes. A thread belongs to one user, who can share it for reading by a link."""

import json
import secrets
import sqlite3
from typing import Annotated, NamedTuple

from assistant import Assistant
from fastapi import APIRouter, Depends, Header, HTTPException, Request, UploadFile
from fastapi.responses import PlainTextResponse, StreamingResponse
from pydantic import BaseModel

router = APIRouter()


class User(NamedTuple):
    tenant: str
    name: str


class Question(BaseModel):
    text: str
    thread: str | None = None


class Renaming(BaseModel):
    title: str


async def get_assistant(request: Request):
    return request.app.state.assistant


async def sign_in(x_tenant: Annotated[str, Header()], x_user: Annotated[str, Header()]):
    """The proxy in front of the service has checked the caller's token, and set these headers."""
    return User(x_tenant, x_user)


Shop = Annotated[Assistant, Depends(get_assistant)]
Caller = Annotated[User, Depends(sign_in)]


async def own_thread(thread_id: str, caller: Caller, shop: Shop):
    thread = shop.db.execute("SELECT * FROM threads WHERE id = ?", (thread_id,)).fetchone()
    if thread is None or (thread["tenant"], thread["user"]) != caller:
        raise HTTPException(404, "No such thread.")
    return thread


OwnThread = Annotated[sqlite3.Row, Depends(own_thread)]


@router.post("/chat")
async def chat(question: Question, caller: Caller, shop: Shop):
    if question.thread is None:
        thread_id = shop.start_thread(*caller, question.text)
    else:
        thread = await own_thread(question.thread, caller, shop)
        thread_id = thread["id"]

    async def events():
        text = await shop.answer(*caller, thread_id, question.text)
        for line in text.splitlines(keepends=True):
            yield f"data: {json.dumps({'text': line})}\n\n"

    return StreamingResponse(events(), media_type="text/event-stream", headers={"x-thread": thread_id})


@router.get("/threads")
async def list_threads(caller: Caller, shop: Shop):
    rows = shop.db.execute("SELECT id, title FROM threads WHERE tenant = ? AND user = ? ORDER BY rowid", caller)
    return [dict(row) for row in rows]


@router.get("/threads/{thread_id}")
async def get_thread(thread: OwnThread, shop: Shop):
    files = shop.db.execute("SELECT id, name FROM files WHERE thread = ?", (thread["id"],))
    return {
        "id": thread["id"],
        "title": thread["title"],
        "shared": thread["share_token"] is not None,
        "messages": shop.messages(thread["id"]),
        "files": [dict(row) for row in files],
    }


@router.patch("/threads/{thread_id}")
async def rename_thread(thread: OwnThread, renaming: Renaming, shop: Shop):
    shop.db.execute("UPDATE threads SET title = ? WHERE id = ?", (renaming.title, thread["id"]))
    shop.forget(thread["tenant"], thread["user"])
    return {"id": thread["id"], "title": renaming.title}


@router.delete("/threads/{thread_id}", status_code=204)
async def delete_thread(thread: OwnThread, shop: Shop):
    shop.db.execute("DELETE FROM threads WHERE id = ?", (thread["id"],))
    shop.forget(thread["tenant"], thread["user"])


@router.post("/threads/{thread_id}/files", status_code=201)
async def upload_file(thread: OwnThread, file: UploadFile, shop: Shop):
    text = (await file.read()).decode(errors="replace")
    row = shop.db.execute("INSERT INTO files VALUES (NULL, ?, ?, ?)", (thread["id"], file.filename, text))
    return {"id": row.lastrowid, "name": file.filename}


@router.get("/threads/{thread_id}/files/{file_id}", response_class=PlainTextResponse)
async def download_file(thread: OwnThread, file_id: int, shop: Shop):
    file = shop.db.execute("SELECT text FROM files WHERE id = ? AND thread = ?", (file_id, thread["id"])).fetchone()
    if file is None:
        raise HTTPException(404, "No such file.")
    return file["text"]


@router.delete("/threads/{thread_id}/files/{file_id}", status_code=204)
async def delete_file(thread: OwnThread, file_id: int, shop: Shop):
    shop.db.execute("DELETE FROM files WHERE id = ? AND thread = ?", (file_id, thread["id"]))


@router.get("/search")
async def search(q: str, caller: Caller, shop: Shop):
    rows = shop.db.execute(
        "SELECT thread, content FROM messages JOIN threads ON id = thread"
        " WHERE tenant = ? AND user = ? AND instr(lower(content), lower(?)) ORDER BY messages.rowid DESC LIMIT 50",
        (*caller, q),
    )
    return [dict(row) for row in rows]


@router.post("/threads/{thread_id}/share")
async def share_thread(thread: OwnThread, shop: Shop):
    token = thread["share_token"] or secrets.token_urlsafe()
    shop.db.execute("UPDATE threads SET share_token = ? WHERE id = ?", (token, thread["id"]))
    return {"token": token}


@router.delete("/threads/{thread_id}/share", status_code=204)
async def stop_sharing(thread: OwnThread, shop: Shop):
    shop.db.execute("UPDATE threads SET share_token = NULL WHERE id = ?", (thread["id"],))


@router.get("/shared/{token}")
async def read_shared_thread(token: str, shop: Shop):
    thread = shop.db.execute("SELECT id, title FROM threads WHERE share_token = ?", (token,)).fetchone()
    if thread is None:
        raise HTTPException(404, "No such link.")
    return {"title": thread["title"], "messages": shop.messages(thread["id"])}
