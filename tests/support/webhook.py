"""An HTTP server on loopback that notes what is POSTed to it."""

import collections
import http.server
import json
import ssl
import threading
import time

Post = collections.namedtuple("Post", "time path headers body status")


class Webhook:
    """`answer(body)` gives a status, or a status and headers; None hangs up without a reply.

    With the `Certificates` in `tls`, it speaks HTTPS.
    """

    def __init__(self, answer=lambda body: 200, tls=None, port=0):
        self.answer, self.posts, self._tls, self.port = answer, [], tls, port
        self.complaint = b""  # The body of a reply from 400 up.

    def __enter__(self):
        hook = self

        class Handler(http.server.BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"])).decode()
                reply = hook.answer(body) if hook._open else None
                status, headers = reply if isinstance(reply, tuple) else (reply, {})
                hook.posts.append(Post(time.monotonic(), self.path, self.headers, body, status))
                self.close_connection = status is None
                if status is not None:
                    self.send_response(status)
                    complaint = hook.complaint if status >= 400 else b""
                    for header in {**headers, "Content-Length": len(complaint)}.items():
                        self.send_header(*header)
                    self.end_headers()
                    if complaint:
                        self.wfile.write(complaint)

            def log_message(self, *_):
                pass

        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        self.port, self._open = self._server.server_port, True
        if self._tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self._tls.certificate, self._tls.key)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if self._tls else 'http'}://127.0.0.1:{self.port}/hook/t0ken"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._open = False
        self._server.shutdown()
        self._server.server_close()

    def messages(self):
        """Those that it has taken, in order."""
        bodies = [post.body for post in self.posts if post.status and post.status < 300]
        return [json.loads(line) for body in bodies for line in body.split("\n") if line]
