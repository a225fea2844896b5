import os

import pytest
from hypothesis import HealthCheck, settings

from formrelay.settings import StorageSettings
from tests.support.receiver import Receiver
from tests.support.server import Server

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI everything is installed, so a skip means that something went untested."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"A skip fails in CI: {report.longrepr}"
    return report


@pytest.fixture
def storage(tmp_path):
    return StorageSettings(tmp_path / "data")


@pytest.fixture
async def server(storage):
    async with Server(storage) as running:
        yield running


@pytest.fixture
async def api(server):
    """An owner who has published the form `visits`."""
    owner = await server.new_owner("owner@example.org")
    await owner.publish()
    return owner


@pytest.fixture
async def receiver(server):
    async with Receiver(server.clock) as listening:
        yield listening
