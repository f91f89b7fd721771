"""A server on loopback that stands in for the model and the bank."""

import json
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

refunds = {}
"""What the bank has paid, by idempotency key."""


def complete(system, messages):
    """Ask for a refund if the user does. Otherwise repeat the user's words, so that their data comes back."""
    last = messages[-1]
    if last["role"] == "tool":
        return {"text": last["content"]}
    if "customer" in system and (order := re.search(r"refund order (\d+)", last["content"])):
        return {"refund": int(order[1])}
    return {"text": " ".join(message["content"] for message in messages if message["role"] == "user")}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True  # Otherwise each reply takes 40 ms.

    def handle(self):
        with suppress(ConnectionError, json.JSONDecodeError):  # A caller who is cancelled hangs up, even mid-request.
            super().handle()

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path == "/v1/refunds":
            reply = refunds.setdefault(self.headers["idempotency-key"], request)
        else:
            reply = complete(**request)
        body = json.dumps(reply).encode()
        self.send_response_only(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


class Server(ThreadingHTTPServer):
    request_queue_size = 100  # With the default of 5, a crowd of callers waits a second to connect.


@contextmanager
def serving():
    """Give the server's URL."""
    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
