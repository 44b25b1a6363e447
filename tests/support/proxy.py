"""A loopback proxy in front of the S3 server, which records requests and fails those that a test picks."""

import http.client
import socket
import struct
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import unquote


@dataclass
class Request:
    method: str
    target: str
    headers: dict

    def __str__(self):
        """Such as `put /bucket/key?partnumber=1 host range`, for a test to look for words in."""
        return " ".join([self.method, unquote(self.target), *self.headers]).lower()


class Proxy(ThreadingHTTPServer):
    """Refuses connections until `start`. A fault is a function that is given the `Exchange` to carry out."""

    request_queue_size = 256

    def __init__(self, s3):
        super().__init__(("127.0.0.1", 0), Exchange, bind_and_activate=False)
        self.server_bind()
        self.upstream = s3.endpoint.removeprefix("http://")
        self.options = s3.options | {"endpoint_url": f"http://127.0.0.1:{self.server_port}"}
        self.options["skip_instance_cache"] = True  # a later proxy may get the same port
        self.requests = []
        self.ended = threading.Event()
        self._serving = threading.Thread(target=self.serve_forever, args=[0.01], daemon=True)
        self.mend()

    def start(self):
        self.server_activate()
        self._serving.start()

    def fail(self, fault, *words, times=None, after=0):
        """Applies to the requests that hold all of `words`, once `after` of them have passed."""
        seen = count(-after)

        def choose(request):
            if all(word in str(request) for word in words) and 0 <= next(seen) < (times or float("inf")):
                self.failed.append(request)
                return fault
            return Exchange.forward

        self.choose, self.failed = choose, []

    def mend(self):
        self.choose = lambda request: Exchange.forward

    def seen(self, *words):
        return [request for request in self.requests if all(word in str(request) for word in words)]

    def close(self):
        self.ended.set()
        if self._serving.is_alive():
            self.shutdown()
        self.server_close()


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        request = Request(self.command, self.path, dict(self.headers))
        self.server.requests.append(request)
        self.server.choose(request)(self)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_): ...

    def body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def ask_upstream(self, body=None):
        upstream = http.client.HTTPConnection(self.server.upstream)
        try:
            headers = {name: value for name, value in self.headers.items() if name != "Expect"}
            upstream.request(self.command, self.path, body or self.body(), headers)
            answer = upstream.getresponse()
            return answer.status, dict(answer.getheaders()), answer.read()
        finally:
            upstream.close()

    def answer(self, status, headers, body, share=1):
        self.send_response_only(status)
        length = {} if self.command == "HEAD" and headers else {"Content-Length": len(body)}
        for name, value in (headers | length).items():
            if name.lower() not in ("transfer-encoding", "connection"):
                self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[: int(len(body) * share)])

    def forward(self):
        self.answer(*self.ask_upstream())

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.connection.close()
        self.close_connection = True

    def hang(self):
        """As a paused server does, it reads no body."""
        self.server.ended.wait()
        self.reset()

    def cut_the_answer(self):
        self.answer(*self.ask_upstream(), share=0.5)
        self.reset()

    def stall_the_answer(self):
        self.answer(*self.ask_upstream(), share=0.5)
        self.hang()

    def lose_the_answer(self):
        self.ask_upstream()
        self.reset()


def refusal(status, code):
    def refuse(exchange):
        exchange.body()
        exchange.answer(status, {}, f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode())

    return refuse


@contextmanager
def faulty_proxy(s3, started=True):
    proxy = Proxy(s3)
    try:
        if started:
            proxy.start()
        yield proxy
    finally:
        proxy.close()
