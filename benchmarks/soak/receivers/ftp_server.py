"""The mirror's FTP server, as a process that can be killed. Its arguments are a port, a folder and a journal.

Each payload that is put in place or removed gets a line in the journal first, so a kill can add a line but lose none.
"""

import json
import logging
import os
import sys
from pathlib import Path
from time import monotonic

from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.filesystems import AbstractedFS
from pyftpdlib.handlers import FTPHandler
from pyftpdlib.servers import FTPServer


def serve(port: str, folder: str, journal_path: str) -> None:
    journal = Path(journal_path).open("a", buffering=1)  # noqa: SIM115

    def note(event: str, place: Path, content: Path) -> None:
        if place.name == "submission.json":
            try:
                revision = json.loads(content.read_bytes())["Respondent"]["Revision"]
            except ValueError:
                revision = 0  # no submission has it, so a broken payload fails a check
            form, respondent_id = place.parent.parent.name, place.parent.name.rpartition("-")[2]
            print(form, monotonic(), respondent_id, revision, event, file=journal)

    class Noting(AbstractedFS):
        def rename(self, source: str, target: str) -> None:
            note("written", Path(target), Path(source))
            super().rename(source, target)

        def remove(self, path: str) -> None:
            note("removed", Path(path), Path(path))
            super().remove(path)

    logging.basicConfig(level=logging.WARNING)
    FTPHandler.abstracted_fs, FTPHandler.authorizer = Noting, DummyAuthorizer()
    FTPHandler.authorizer.add_user("soak", os.environ["FTP_PASSWORD"], folder, perm="elrdfmw")
    server = FTPServer(("127.0.0.1", int(port)), FTPHandler)
    print("Listening", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    serve(*sys.argv[1:])
