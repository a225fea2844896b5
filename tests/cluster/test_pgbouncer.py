"""Behind Debian's PgBouncer, in session mode."""

import os
import shutil
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from formrelay.store.engine.postgres import connection
from formrelay.store.opening import open_store
from tests.support.ports import free_port
from tests.support.postgres import PASSWORD


@pytest.fixture
def storage(storage, postgres):
    program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
    if program is None:
        pytest.skip("PgBouncer is not installed")
    port, user = free_port(), "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory(prefix="formrelay-pgbouncer-") as folder:
        Path(folder, "users").write_text(f'"formrelay" "{PASSWORD}"\n')
        Path(folder, "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n"
            f"[pgbouncer]\npool_mode = session\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = plain\nauth_file = users\nlog_connections = 0\nlog_disconnections = 0\n"
        )
        for path in (folder, *Path(folder).iterdir()) if user else ():
            shutil.chown(path, user)
        with subprocess.Popen([program, "pgbouncer.ini"], cwd=folder, user=user, stderr=subprocess.PIPE) as process:
            try:
                assert any(b"process up" in line for line in process.stderr)
                yield replace(storage, database=storage.database.replace(f":{postgres.port}/", f":{port}/"))
            finally:
                process.kill()


async def test_a_long_statement_is_not_taken_for_a_hung_one(storage, monkeypatch):
    async with open_store(storage) as store:
        monkeypatch.setattr(connection, "_SILENCE_SECONDS", 0.5)
        slow = "SELECT 7 FROM pg_sleep(1.2)"
        assert await store.database.read(lambda tx: tx.connection.execute(slow).fetchall()) == [(7,)]


async def test_submissions_are_delivered_also_on_connections_that_the_pool_hands_out_again(server, api, receiver):
    await api.add_destination(receiver.url)
    for key in "abcdefgh":  # often enough for statements to be prepared
        await api.submit(key)
    await server.until_idle()
    await server.restart()
    for key in "ijklmnop":
        await api.submit(key)
    assert [request.summary[1] for request in await receiver.wait_for(16)] == list("abcdefghijklmnop")
