import asyncio

import pytest
import uvloop

from formrelay.destinations.registry import PORTS
from formrelay.net.address_rule import AddressRule
from formrelay.net.network import Network
from tests.support.certificates import Authority


def pytest_asyncio_loop_factories(config, item):
    """The service runs on uvloop and most tests do not, and the two differ in how they close and upgrade sockets."""
    return {"asyncio": asyncio.new_event_loop, "uvloop": uvloop.new_event_loop}


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture
async def make_network():
    made = []

    def make(*allow, ca_file=None, resolve=None):
        made.append(Network(AddressRule(allow, PORTS), ca_file, resolve))
        return made[-1]

    yield make
    for network in made:
        await network.close()


@pytest.fixture
async def network(make_network, authority):
    return make_network("127.0.0.1", ca_file=authority.ca_file)
