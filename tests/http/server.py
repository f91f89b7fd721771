"""A server on loopback that does what a test tells it to, network failures included."""

import json
import socket
import struct
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.support import PATIENCE

SSE = "text/event-stream"


class Received(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes


def events(*values):
    """Return each value as a server-sent event."""
    return [f"data: {json.dumps(value)}\n\n".encode() for value in values]


def amazon_frame(event_type, payload):
    """Return an event as Bedrock streams it."""

    def with_checksum(data):
        return data + struct.pack("!I", zlib.crc32(data))

    headers = b""
    for name, value in {b":message-type": b"event", b":event-type": event_type}.items():
        headers += bytes([len(name)]) + name + struct.pack("!BH", 7, len(value)) + value
    rest = headers + json.dumps(payload).encode()
    return with_checksum(with_checksum(struct.pack("!II", len(rest) + 16, len(headers))) + rest)


class Visit(BaseHTTPRequestHandler):
    """One request, with the ways to answer it."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        if self.headers["transfer-encoding"]:
            self.body = b"".join(iter(self._read_chunk, b""))
        else:
            self.body = self.rfile.read(int(self.headers["content-length"] or 0))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.received.append(Received(self.command, self.path, headers, self.body))
        self.server.answer(self)

    do_GET = do_HEAD = do_POST = do_PUT = serve

    def _read_chunk(self):
        return self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]

    def log_message(self, *args):
        pass

    def begin(self, status, headers):
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def reply(self, body, status=200, headers=None):
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.begin(status, {"Content-Type": "application/json", "Content-Length": len(content), **(headers or {})})
        if self.command != "HEAD":
            self.wfile.write(content)

    def stream(self, chunks, content_type=SSE, then=None, headers=None):
        """Send chunks, and then end the body, or call ``then()`` in place of that."""
        self.begin(200, {"Content-Type": content_type, "Transfer-Encoding": "chunked", **(headers or {})})
        for chunk in chunks:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        if then is None:
            self.wfile.write(b"0\r\n\r\n")
        else:
            then()

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True
        self.rfile.close()
        self.connection.close()

    def fall_silent(self):
        self.close_connection = True
        self.server.closing.wait(PATIENCE)


class Server(ThreadingHTTPServer):
    """Set ``answer`` to a function of a :class:`Visit`. ``received`` lists the requests that arrived."""

    def __init__(self, test, answer=lambda visit: visit.reply({"ok": True})):
        super().__init__(("127.0.0.1", 0), Visit)
        self.answer, self.received, self.closing = answer, [], threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()
        for step in (self.server_close, self.shutdown, self.closing.set):
            test.addCleanup(step)

    def handle_error(self, request, client_address):
        """Say nothing of a client that has gone away."""
