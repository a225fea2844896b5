"""A real FTP server on loopback, in a thread."""

import errno
import io
import threading
import warnings

with warnings.catch_warnings():
    warnings.simplefilter("ignore", DeprecationWarning)  # it is built on asyncore
    from pyftpdlib.authorizers import DummyAuthorizer
    from pyftpdlib.filesystems import AbstractedFS
    from pyftpdlib.handlers import FTPHandler, TLS_FTPHandler
    from pyftpdlib.ioloop import IOLoop
    from pyftpdlib.servers import FTPServer

USERNAME = "relay"
PASSWORD = "pässword 1"
UPLOAD_ONLY = "w"


class _FullDisk(AbstractedFS):
    def open(self, filename, mode):
        return _Unwritable(filename, mode)


class _Unwritable(io.FileIO):
    def write(self, data):
        raise OSError(errno.ENOSPC, "No space left on device")


class FtpReceiver:
    """Serves `folder` inside a `with`. Given a `certificate` file, it demands TLS for commands and data.

    `replies` maps a command to the replies that it gets, one each time, in place of being carried out. A reply of None
    carries it out, "drop" closes the connection, and "hang" says nothing. `options` are those of pyftpdlib's handler.
    """

    def __init__(self, folder, *, certificate=None, permissions="elradfmw", replies=None, **options):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.replies = replies or {}
        self.commands = []
        self.connections = 0
        self.disconnected = threading.Semaphore(0)
        authorizer = DummyAuthorizer()
        authorizer.add_user(USERNAME, PASSWORD, str(folder), perm=permissions)
        options |= {"authorizer": authorizer, "auth_failed_timeout": 0.001}
        if certificate:
            options |= {"certfile": str(certificate), "tls_control_required": True, "tls_data_required": True}
        handler = type("Handler", (self._handler(TLS_FTPHandler if certificate else FTPHandler),), options)
        self._server = FTPServer(("127.0.0.1", 0), handler, ioloop=IOLoop())
        self.port = self._server.address[1]
        self.url = f"{'ftps' if certificate else 'ftp'}://127.0.0.1:{self.port}/"
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._serve)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()

    def files(self):
        paths = (path for path in self.folder.rglob("*") if path.is_file())
        return {str(path.relative_to(self.folder)): path.read_bytes() for path in paths}

    def fill_disk(self):
        """From the next sign-in on, a file can be opened but not written."""
        self._server.handler.abstracted_fs = _FullDisk

    def _serve(self):
        while not self._stop.is_set():
            self._server.ioloop.loop(timeout=0.01, blocking=False)
        self._server.close_all()

    def _handler(self, base):
        receiver = self

        class Recording(base):
            def on_connect(self):
                receiver.connections += 1

            def on_disconnect(self):
                receiver.disconnected.release()

            def pre_process_command(self, line, command, argument):
                receiver.commands.append(line)
                match receiver.replies[command].pop(0) if receiver.replies.get(command) else None:
                    case None:
                        super().pre_process_command(line, command, argument)
                    case "drop":
                        self.close()
                    case reply if reply != "hang":
                        self.respond(reply)

        return Recording
