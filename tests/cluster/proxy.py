"""Stands between a node and its PostgreSQL, and fails as networks do. In threads, since a node blocks as it starts."""

import socket
import threading
from contextlib import suppress


class Proxy:
    def __init__(self, target_port):
        self.silent = False  # connections stay open, and nothing gets through
        self.lose_commit_after = None  # once these bytes have passed, the reply to the next commit is lost
        self.lost_replies = 0
        self._target = "127.0.0.1", target_port
        self._sockets, self._threads = [], []

    def __enter__(self):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._spawn(self._accept)
        return self

    def __exit__(self, *exception):
        _cut(self._listener)
        self._threads[0].join()
        self.cut_all()
        for thread in self._threads:
            thread.join()
        for each in (self._listener, *self._sockets):
            each.close()

    def cut_all(self):
        _cut(*self._sockets)

    def _spawn(self, work, *arguments):
        self._threads.append(threading.Thread(target=work, args=arguments))
        self._threads[-1].start()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server = socket.create_connection(self._target)
                self._sockets += client, server
                doomed = threading.Event()
                self._spawn(self._carry, client, server, doomed)
                self._spawn(self._carry, server, client, doomed)

    def _carry(self, source, sink, doomed):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError):
            while data := source.recv(65536):
                if self.lose_commit_after and self.lose_commit_after in data:
                    self.lose_commit_after = None
                    doomed.set()
                if doomed.is_set() and b"C\x00\x00\x00\x0bCOMMIT\x00" in data:  # the server's CommandComplete
                    self.lost_replies += 1
                    break
                if not self.silent:
                    sink.sendall(data)
        _cut(source, sink)


def _cut(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
