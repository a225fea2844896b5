"""A real S3-compatible server on loopback, which checks signatures."""

import base64
import hmac
import http.client
import itertools
import subprocess
from email.utils import formatdate
from pathlib import Path

import pytest

from tests.support.ports import free_port

SYSTEM_PYTHON = "/usr/bin/python3"
ACCESS_KEY, SECRET = "test:user", "battery-staple"


class S3Server:
    def __init__(self, folder):
        self._folder = folder
        self._numbers = itertools.count(1)

    def __enter__(self):
        if not Path("/usr/lib/python3/dist-packages/swift").is_dir():
            pytest.skip("Debian's python3-swift is not installed")
        self.port = free_port()
        # With explicit credentials, the client never asks a cloud's metadata address for some.
        self.variables = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": "us-east-1",
        }
        script = Path(__file__).with_name("swift_server.py")
        command = [SYSTEM_PYTHON, "-I", script, self._folder, str(self.port), SECRET]
        self._process = subprocess.Popen(command, stdout=subprocess.PIPE)
        assert self._process.stdout.readline() == b"Listening\n"
        return self

    def __exit__(self, *exception):
        self._process.kill()
        self._process.communicate()

    def new_bucket(self):
        name = f"bucket{next(self._numbers)}"
        self.request("PUT", f"/{name}")
        return f"s3://{name}"

    def request(self, method, path, body=None):
        """The body of the reply to a request that must succeed. `path` is percent-encoded."""
        date = formatdate(usegmt=True)
        signature = base64.b64encode(hmac.digest(SECRET.encode(), f"{method}\n\n\n{date}\n{path}".encode(), "sha1"))
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        try:
            headers = {"Date": date, "Authorization": f"AWS {ACCESS_KEY}:{signature.decode()}"}
            connection.request(method, path, body, headers)
            reply = connection.getresponse()
            content = reply.read()
        finally:
            connection.close()
        assert reply.status == 200, content
        return content
