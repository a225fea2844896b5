"""An FTP, an SFTP and an S3 server behind one interface, each read without formrelay's own code."""

import json
from contextlib import contextmanager
from urllib.parse import quote

from lxml import etree

from tests.support import ftp
from tests.support.s3 import ACCESS_KEY, SECRET
from tests.support.sftp import OpenSsh

KINDS = ("ftp", "sftp", "s3")


class OnDisk:
    def __init__(self, server, scheme, auth):
        self.server, self.port, self._scheme, self._auth = server, server.port, scheme, auth
        self.root = server.folder / "in"
        self.add_folder("")

    def fields(self, port=None):
        return {"url": f"{self._scheme}://127.0.0.1:{port or self.port}/in", "auth": self._auth}

    def files(self):
        return {str(path.relative_to(self.root)): path.read_bytes() for path in self.root.rglob("*") if path.is_file()}

    def folders(self):
        return {str(path.relative_to(self.root)) for path in self.root.rglob("*") if path.is_dir()}

    def add_folder(self, path):
        (self.root / path).mkdir()

    def put(self, path, content):
        (self.root / path).write_bytes(content)


class InBucket:
    def __init__(self, server):
        self.server, self.port, self._bucket = server, server.port, server.new_bucket().removeprefix("s3://")

    def fields(self, port=None):
        return {
            "url": f"s3://{self._bucket}/in",
            "endpoint": f"http://127.0.0.1:{port or self.port}",
            "auth": {"username": ACCESS_KEY, "password": SECRET},
        }

    def files(self):
        keys = etree.fromstring(self.server.request("GET", f"/{self._bucket}")).xpath("//*[local-name()='Key']/text()")
        return {key.removeprefix("in/"): self.server.request("GET", quote(f"/{self._bucket}/{key}")) for key in keys}

    def folders(self):
        return None

    def add_folder(self, path):
        pass

    def put(self, path, content):
        self.server.request("PUT", quote(f"/{self._bucket}/in/{path}"), content)


@contextmanager
def file_server(kind, tmp_path, request):
    if kind == "s3":
        yield InBucket(request.getfixturevalue("s3"))
    elif kind == "sftp":
        with OpenSsh(tmp_path / "sftp") as server:
            yield OnDisk(server, kind, server.auth)
    else:
        with ftp.FtpReceiver(tmp_path / "ftp") as server:
            yield OnDisk(server, kind, {"username": ftp.USERNAME, "password": ftp.PASSWORD})


def revision_in(payload):
    return json.loads(payload)["Respondent"]["Revision"]
