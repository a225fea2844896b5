import asyncio
import gc
import importlib
import itertools
import os
import pkgutil
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import formrelay
from formrelay.base.settings import StorageSettings
from formrelay.store.opening import open_keyless
from tests.support.postgres import PostgresServer
from tests.support.receiver import Receiver
from tests.support.s3 import S3Server
from tests.support.samples import NO_SAMPLES
from tests.support.server import Server

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

ON_BOTH_DATABASES = [Path(__file__).parent / name for name in ("monitoring", "service", "store")]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(call):
    """Fails a skip in CI, which installs every program. Only the public samples may be missing: a clone has none."""
    report = yield
    if report.skipped and os.environ.get("CI") and str(call.excinfo.value) != NO_SAMPLES:
        report.outcome = "failed"
        report.longrepr = f"A skip fails in CI: {report.longrepr}"
    return report


def pytest_configure(config):
    config.addinivalue_line("markers", "only_on(database): runs on sqlite or on postgres, not on both")


def pytest_collection_finish():
    # Hypothesis also draws the constants of every loaded module, so its examples repeat only if all are loaded first.
    for module in pkgutil.walk_packages(formrelay.__path__, "formrelay."):
        if not module.name.endswith(("__main__", ".env")):  # scripts, which do their work when they are imported
            importlib.import_module(module.name)
    gc.freeze()  # or each full collection would walk through every module and test


def pytest_generate_tests(metafunc):
    if "database_kind" not in metafunc.fixturenames:
        return
    if only := metafunc.definition.get_closest_marker("only_on"):
        metafunc.parametrize("database_kind", only.args)
    elif any(map(metafunc.definition.path.is_relative_to, ON_BOTH_DATABASES)):
        metafunc.parametrize("database_kind", ["sqlite", "postgres"])


@pytest.fixture
def database_kind():
    return "sqlite"


@pytest.fixture(scope="session")
def postgres():
    with PostgresServer() as running:
        yield running


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with S3Server(tmp_path_factory.mktemp("s3")) as running:
        yield running


@pytest.fixture
def new_storage(request, tmp_path, database_kind):
    """A function that returns the storage of a new, empty installation, by default on the test's kind of database."""
    numbers = itertools.count()

    def make(kind=database_kind):
        folder = tmp_path / f"data{next(numbers) or ''}"
        if kind == "sqlite":
            return StorageSettings(folder)
        postgres = request.getfixturevalue("postgres")
        url = postgres.new_database()
        request.addfinalizer(lambda: postgres.drop_database(url))
        return StorageSettings(folder, url)

    return make


@pytest.fixture
def storage(new_storage):
    return new_storage()


@pytest.fixture(scope="session")
def migrated_folder(tmp_path_factory):
    """A data folder with formrelay's empty tables. Copying it is much quicker than running the migrations."""

    async def migrate(folder):
        async with open_keyless(StorageSettings(folder)):
            return folder

    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        return runner.run(migrate(tmp_path_factory.mktemp("migrated") / "data"))


@pytest.fixture
async def server(storage, migrated_folder):
    if not storage.database and not storage.data_dir.exists():
        shutil.copytree(migrated_folder, storage.data_dir)
    async with Server(storage) as running:
        yield running


@pytest.fixture
async def api(server):
    """The API client of an owner who has published the form `visits`."""
    owner = await server.new_owner("owner@example.org")
    await owner.publish()
    return owner


@pytest.fixture
async def receiver(server):
    async with Receiver(server.clock) as listening:
        yield listening
