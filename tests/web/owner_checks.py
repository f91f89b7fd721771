"""Each owner check in the example service's routes.py, as an edit that removes it."""

from typing import NamedTuple


class Removal(NamedTuple):
    operation: str
    old: str
    new: str

    def apply(self, source):
        assert source.count(self.old) == 1, f"routes.py should have this once: {self.old}"
        return source.replace(self.old, self.new)


UNCHECKED_LOOK_UP = """

async def any_thread(thread_id: str, caller: Caller, shop: Shop):
    thread = shop.db.execute("SELECT * FROM threads WHERE id = ?", (thread_id,)).fetchone()
    if thread is None:
        raise HTTPException(404, "No such thread.")
    return thread


AnyThread = Annotated[sqlite3.Row, Depends(any_thread)]
"""

ROUTES_OF_A_THREAD = {
    "get_thread": "GET /threads/{thread_id}",
    "rename_thread": "PATCH /threads/{thread_id}",
    "delete_thread": "DELETE /threads/{thread_id}",
    "upload_file": "POST /threads/{thread_id}/files",
    "download_file": "GET /threads/{thread_id}/files/{file_id}",
    "delete_file": "DELETE /threads/{thread_id}/files/{file_id}",
    "share_thread": "POST /threads/{thread_id}/share",
    "stop_sharing": "DELETE /threads/{thread_id}/share",
}

THREAD_CHECKS = {
    name: Removal(operation, f"def {name}(thread: OwnThread", f"def {name}(thread: AnyThread")
    for name, operation in ROUTES_OF_A_THREAD.items()
}
THREAD_CHECKS["chat"] = Removal("POST /chat", "await own_thread(question.thread", "await any_thread(question.thread")

# "OR 1" makes a condition always true, and leaves the query's parameters as they are.
OTHER_CHECKS = {
    "list_threads": Removal("GET /threads", "tenant = ? AND user = ? ORDER", "tenant = ? AND user = ? OR 1 ORDER"),
    "search": Removal("GET /search", "tenant = ? AND user = ? AND instr", "(tenant = ? AND user = ? OR 1) AND instr"),
    "thread_of_a_downloaded_file": Removal(
        ROUTES_OF_A_THREAD["download_file"],
        "SELECT text FROM files WHERE id = ? AND thread = ?",
        "SELECT text FROM files WHERE id = ? AND (thread = ? OR 1)",
    ),
    "thread_of_a_deleted_file": Removal(
        ROUTES_OF_A_THREAD["delete_file"],
        "DELETE FROM files WHERE id = ? AND thread = ?",
        "DELETE FROM files WHERE id = ? AND (thread = ? OR 1)",
    ),
    "tenant_of_a_thread": Removal(
        ROUTES_OF_A_THREAD["get_thread"],
        '(thread["tenant"], thread["user"]) != caller',
        'thread["user"] != caller.name',
    ),
    "user_of_a_thread": Removal(
        ROUTES_OF_A_THREAD["get_thread"],
        '(thread["tenant"], thread["user"]) != caller',
        'thread["tenant"] != caller.tenant',
    ),
}


def remove(folder, removals):
    """Edit a copy of the service."""
    path = folder / "routes.py"
    first_route = '\n\n@router.post("/chat")'
    source = path.read_text(encoding="utf-8").replace(first_route, UNCHECKED_LOOK_UP + first_route)
    for removal in removals:
        source = removal.apply(source)
    path.write_text(source, encoding="utf-8")
