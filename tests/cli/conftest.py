import pytest

from tests.cli.commands import OwnerAtTerminal


@pytest.fixture
def cli(server, api):
    return OwnerAtTerminal(server.url, api.token)
