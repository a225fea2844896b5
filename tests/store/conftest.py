import os

import pytest

from formrelay.store.opening import open_store
from tests.support.s3 import S3Server


@pytest.fixture
async def store(storage):
    async with open_store(storage) as opened:
        yield opened


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with S3Server(tmp_path_factory.mktemp("s3")) as running:
        yield running


@pytest.fixture
def bucket(s3, monkeypatch):
    """An empty bucket's URL, with the environment set for it and for no other server."""
    for name in list(os.environ):
        if name.upper().startswith("AWS_") or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    for name, value in s3.variables.items():
        monkeypatch.setenv(name, value)
    return s3.new_bucket()
