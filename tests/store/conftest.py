import os

import pytest

from formrelay.store.opening import open_store


@pytest.fixture
async def store(storage):
    async with open_store(storage) as opened:
        yield opened


@pytest.fixture
def bucket(s3, monkeypatch):
    """An empty bucket's URL, with the environment set for it and for no other server."""
    for name in list(os.environ):
        if name.upper().startswith("AWS_") or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    for name, value in s3.variables.items():
        monkeypatch.setenv(name, value)
    return s3.new_bucket()
