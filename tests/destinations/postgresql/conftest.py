import pytest

from tests.destinations.postgresql.warehouse import Warehouse


@pytest.fixture
def warehouse(postgres):
    url = postgres.new_database("template0")
    yield Warehouse(url)
    postgres.drop_database(url)
