"""The service with one more route, whose author forgot to check the owner."""

from app import create_app
from fastapi import APIRouter, HTTPException
from routes import Caller, Shop

router = APIRouter()


@router.get("/files/{file_id}/preview")
async def preview_file(file_id: int, caller: Caller, shop: Shop):
    file = shop.db.execute("SELECT text FROM files WHERE id = ?", (file_id,)).fetchone()
    if file is None:
        raise HTTPException(404, "No such file.")
    return {"preview": file["text"][:200]}


def create_draft(http, database):
    app = create_app(http, database)
    app.include_router(router)
    return app
