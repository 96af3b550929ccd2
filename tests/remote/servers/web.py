"""What the small local servers share."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, unquote, urlsplit


class Handler(BaseHTTPRequestHandler):
    """Calls `server.answer(method, path's parts, query, body)` for a status and a body.

    The body is JSON, or else chunks of bytes. A dict of headers may follow it.
    """

    protocol_version = "HTTP/1.1"

    def respond(self):
        url, size = urlsplit(self.path), int(self.headers.get("Content-Length") or 0)
        body = json.loads(self.rfile.read(size)) if size else None
        parts = unquote(url.path).strip("/").split("/")
        query = dict(parse_qsl(url.query))
        status, answer, *headers = self.server.answer(self.command, parts, query, body)
        with suppress(OSError):  # The client may have been killed.
            self.send_response(status)
            for name, value in dict(*headers).items():
                self.send_header(name, value)
            if isinstance(answer, dict | list | None):
                data = b"" if answer is None else json.dumps(answer).encode()
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(data)))
                self.end_headers()
                self.wfile.write(data)
                return
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            for chunk in filter(None, answer):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            self.wfile.write(b"0\r\n\r\n")

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond

    def log_message(self, *_):
        pass


@contextmanager
def serving(server, answer):
    server.answer, server.daemon_threads = answer, True
    server.socket.listen(128)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    with server:
        try:
            yield server
        finally:
            server.shutdown()
