"""A `jobcache serve` of a test's own, on loopback, and requests to it."""

import hashlib
import http.client
import json
import re
import socket
import ssl
import urllib.parse
from dataclasses import dataclass

from support.command import clean_environment, jobcache
from support.daemon import Daemon
from support.paths import COMMAND
from support.stories import objects


def token_grant(name, minions, results=False):
    """An entry of jobcache.access, whose token is its name."""
    digest = hashlib.sha256(name.encode()).hexdigest()
    return {"name": name, "token_sha256": digest, "minions": minions, "results": results}


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def rows(self):
        return objects(self.text)[:-1]

    @property
    def end(self):
        return objects(self.text)[-1]

    @property
    def cookie(self):
        return self.headers["Set-Cookie"].partition(";")[0]


class Server(Daemon):
    """`settings` are jobcache's, without the prefix. `link` is what it printed."""

    def __init__(self, folder, url, listen="127.0.0.1:0", ca=None, command=(COMMAND,), **settings):
        folder.mkdir(exist_ok=True)
        own = {f"jobcache.{name}": value for name, value in (settings | {"url": url}).items()}
        (folder / "master").write_text(json.dumps(own | {"cachedir": str(folder / "cache")}))
        command = [*command, "-c", folder, "serve", "--listen", listen]
        super().__init__(command, folder / "serve.log", self._has_begun, env=clean_environment())
        self.ca, self._starts = ca, 0

    def _has_begun(self):
        links = re.findall(r"Serving at (.*)\n", self.log.read_text())
        if len(links) <= self._starts:
            return False
        self.link, self._starts = links[-1], len(links)
        self.url, _, self.token = self.link.replace(" ", "").partition("/?token=")
        self.address = self.command[-1] = self.url.rpartition("://")[2]  # For the next start.
        return True

    def connect(self):
        if self.url.startswith("https:"):
            trust = ssl.create_default_context(cafile=self.ca)
            return http.client.HTTPSConnection(self.address, context=trust, timeout=60)
        if not self.url.startswith("unix:"):
            return http.client.HTTPConnection(self.address, timeout=60)
        connection = http.client.HTTPConnection("localhost")
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.connect(self.url.removeprefix("unix:"))
        return connection

    def request(self, method, path, token=None, body=None, **headers):
        """Without `token`, the one of this run if there is one. An empty one sends none."""
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        if token := self.token if token is None else token:
            headers["Authorization"] = f"Bearer {token}"
        connection = self.connect()
        try:
            connection.request(method, path, body, headers)
            reply = connection.getresponse()
            return Response(reply.status, reply.headers, reply.read().decode())
        finally:
            connection.close()

    def get(self, path, token=None, **headers):
        return self.request("GET", path, token, **headers)

    def ask(self, question, token=None, **arguments):
        query = urllib.parse.urlencode(arguments, doseq=True)
        return self.get(f"/api/v1/{question}?{query}", token)

    def sign_in(self, **form):
        return self.request("POST", "/sign-in", "", urllib.parse.urlencode(form))

    def environment(self, token=None):
        trust = {"SSL_CERT_FILE": str(self.ca)} if self.ca else {}
        return {"JOBCACHE_TOKEN": token or self.token} | trust

    def command_line(self, *words, token=None):
        """Runs `jobcache --server`."""
        return jobcache("--server", self.url, *words, env=self.environment(token), timeout=120)
