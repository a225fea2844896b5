import pytest

from formrelay.store.opening import open_store


@pytest.fixture
async def store(storage):
    async with open_store(storage) as opened:
        yield opened
