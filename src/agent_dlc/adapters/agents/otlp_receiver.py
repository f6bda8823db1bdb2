"""An OTLP/HTTP endpoint on loopback."""

import logging
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from agent_dlc.adapters.agents.spans import Inbox
from agent_dlc.errors import InputError
from agent_dlc.runtime.limits import RECORD_BYTES
from agent_dlc.traces import Fragment, Record, Unreadable, read_record
from agent_dlc.traces.protobuf import otlp_record
from agent_dlc.traces.values import decode

log = logging.getLogger(__name__)

_JSON, _PROTOBUF = "application/json", "application/x-protobuf"


class Receiver(Inbox):
    def __init__(self, port: int = 0) -> None:
        super().__init__()
        try:
            self._server = _Server(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise InputError(f"cannot receive traces on port {port}: {error.strerror}") from None
        self._server.inbox = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()


class _Server(ThreadingHTTPServer):
    request_queue_size = 256
    inbox: Inbox


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 30

    def do_POST(self) -> None:
        kind = self.headers.get_content_type()
        try:
            body = self._body()
            if kind not in (_JSON, _PROTOBUF):
                raise InputError(f"their type is {kind}")
            if self.path in ("/v1/traces", "/v1/logs"):
                self._take(decode(body) if kind == _JSON else otlp_record(body, logs=self.path == "/v1/logs"))
        except (InputError, ValueError, RecursionError, OSError, zlib.error) as error:
            log.warning("spans from the agent could not be read: %s", error)
            self.send_error(400)
            return
        reply = b"{}" if kind == _JSON else b""
        self.send_response(200 if self.path.startswith("/v1/") else 404)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _take(self, value: Any) -> None:
        items = list(read_record(Record("the request", value)))
        if isinstance(items[0], Unreadable):
            raise InputError(items[0].reason)
        self.server.inbox.add(item for item in items if isinstance(item, Fragment))

    def _body(self) -> bytes:
        body = bytearray()
        if self.headers.get("Transfer-Encoding") == "chunked":
            while size := int(self.rfile.readline(80).partition(b";")[0], 16):
                body += self.rfile.read(_allowed(len(body) + size) - len(body))
                self.rfile.readline(2)
            self.rfile.readline(2)
        else:
            body += self.rfile.read(_allowed(int(self.headers.get("Content-Length", 0))))
        if self.headers.get("Content-Encoding") in ("gzip", "deflate"):
            body = bytearray(zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(body, RECORD_BYTES.value + 1))
            _allowed(len(body))
        return bytes(body)


def _allowed(size: int) -> int:
    if not 0 <= size <= RECORD_BYTES.value:
        raise InputError(RECORD_BYTES.refusal)
    return size
