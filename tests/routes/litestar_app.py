"""A Litestar service with uploads."""

import dataclasses
import uuid

from litestar import Litestar, Request, delete, get, post
from litestar.datastructures import UploadFile
from litestar.enums import RequestEncodingType
from litestar.exceptions import NotFoundException
from litestar.params import Body
from litestar.testing import TestClient


@dataclasses.dataclass
class Upload:
    file: UploadFile
    caption: str | None = None


def client(is_buggy):
    files = {}
    multipart = Body(media_type=RequestEncodingType.MULTI_PART)

    def find(file_id, request, checks=True):
        row = files.get(file_id)
        if row is None or (checks and row["owner"] != request.headers.get("authorization")):
            raise NotFoundException
        return row

    @post("/files")
    async def upload(request: Request, data: Upload = multipart) -> dict:
        file_id = uuid.uuid4()
        text = (await data.file.read()).decode()
        files[file_id] = {"owner": request.headers["authorization"], "text": text, "caption": data.caption}
        return {"id": file_id}

    @get("/files/{file_id:uuid}")
    async def download(request: Request, file_id: uuid.UUID) -> str:
        return find(file_id, request, checks=not is_buggy)["text"]

    @delete("/files/{file_id:uuid}")
    async def remove(request: Request, file_id: uuid.UUID) -> None:
        find(file_id, request)
        del files[file_id]

    return TestClient(Litestar([upload, download, remove], logging_config=None))
