from dataclasses import replace

import pytest

from tests.cluster.proxy import Proxy


@pytest.fixture
def database_kind():
    return "postgres"


@pytest.fixture
def proxy(postgres):
    with Proxy(postgres.port) as running:
        yield running


@pytest.fixture
def proxied(storage, postgres, proxy):
    return replace(storage, database=storage.database.replace(f":{postgres.port}/", f":{proxy.port}/"))
