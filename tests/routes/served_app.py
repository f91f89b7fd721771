"""A service for a process of its own. It takes the number of an inherited socket, and the checks to leave out."""

import asyncio
import socket
import sys

from tests.routes.support import Me, notes_app

# isort: split
import uvicorn
from fastapi.responses import StreamingResponse


def with_a_feed(unchecked):
    """Return a service with a stream that never ends."""
    app, notes = notes_app(unchecked=unchecked)

    @app.get("/notes/{id}/events")
    async def events(id: str, me: Me):
        async def feed(title):
            yield f"data: {title}\n\n"
            while True:
                await asyncio.sleep(0.05)
                yield ": still here\n\n"

        title = notes.find(id, me, checks="events" not in unchecked)["title"]
        return StreamingResponse(feed(title), media_type="text/event-stream")

    return app


if __name__ == "__main__":
    config = uvicorn.Config(with_a_feed(sys.argv[2:]), log_level="error")
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
