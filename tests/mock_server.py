"""Small servers on loopback."""

import contextlib
import json
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


@contextlib.contextmanager
def _serving(handler):
    with _Server(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def file_server(folder):
    return _serving(partial(SimpleHTTPRequestHandler, directory=folder))


def chat_server(answer):
    """`answer` takes the request's body and headers, and returns the reply's text or an error status."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send(200, {"data": [{"id": "mock"}]})

        def do_POST(self):
            reply = answer(body := json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.headers)
            if isinstance(reply, int):
                self.send(reply, {"error": {"message": "refused"}})
            elif body.get("stream"):
                choices = [
                    {"delta": {"content": reply[:3]}},
                    {"delta": {"content": reply[3:]}, "finish_reason": "stop"},
                ]
                self.send(200, "".join(f"data: {json.dumps({'choices': [each]})}\n\n" for each in choices))
            else:
                self.send(200, {"choices": [{"message": {"content": reply}}]})

        def send(self, status, body):
            self.send_response(status)
            self.end_headers()
            self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

        def log_message(self, *_):
            pass

    return _serving(Handler)
