"""A TCP relay on loopback, which counts what passes and can delay or lose a reply."""

import contextlib
import selectors
import socket
import threading
import time


class Relay:
    """Stands before the server on `server_port` while entered.

    `connections` counts those accepted, `round_trips` the times that a client spoke after its
    server had, and `cuts` the replies that were lost. Each reply comes `delay` seconds late, and
    while `deaf` none is passed on.
    """

    def __init__(self, server_port, delay=0):
        self.server_port, self.delay = server_port, delay
        self.connections = self.round_trips = self.cuts = 0
        self.deaf = False
        self._cuts_due, self._marker = 0, b""
        self._lock = threading.Lock()
        self._threads = []

    def __enter__(self):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._closing, self._close = socket.socketpair()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()
        return self

    def __exit__(self, *_):
        self._close.close()
        self._acceptor.join()
        for thread in self._threads:
            thread.join()
        self._listener.close()
        self._closing.close()

    def relayed(self, url):
        """The URL that reaches the same store through the relay."""
        return url.replace(f"127.0.0.1:{self.server_port}", f"127.0.0.1:{self.port}")

    def cut(self, times=1, containing=b""):
        """The next requests with these bytes reach the server, which acts on them. When it begins
        to reply, the connection is closed instead."""
        with self._lock:
            self._cuts_due, self._marker = self.cuts + times, containing

    def _readable(self, *sockets):
        """Yields each socket that has something to read, until the relay closes."""
        with selectors.DefaultSelector() as selector:
            for each in (self._closing, *sockets):
                selector.register(each, selectors.EVENT_READ)
            while True:
                for key, _ in selector.select():
                    if key.fileobj is self._closing:
                        return
                    yield key.fileobj

    def _accept(self):
        for listener in self._readable(self._listener):
            client, _ = listener.accept()
            self.connections += 1
            self._threads.append(threading.Thread(target=self._carry, args=[client], daemon=True))
            self._threads[-1].start()

    def _carry(self, client):
        with contextlib.suppress(OSError), client:
            with socket.create_connection(("127.0.0.1", self.server_port)) as server:
                for end in (client, server):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    end.settimeout(60)
                asking = marked = False
                for source in self._readable(client, server):
                    if not (data := source.recv(1 << 20)):
                        return
                    with self._lock:
                        if source is client:
                            self.round_trips += not asking
                            marked = (asking and marked) or self._marker in data
                        elif asking and marked and self.cuts < self._cuts_due:
                            self.cuts += 1
                            return
                    if asking and source is server:
                        time.sleep(self.delay)
                    asking = source is client
                    if asking or not self.deaf:
                        (server if asking else client).sendall(data)
