"""The commands that work on the server's own data, as real processes."""

import json
import signal
import socket
import stat
from dataclasses import replace
from pathlib import Path

import pytest

from formrelay.base.limits import Limits
from formrelay.base.settings import Settings, StorageSettings
from formrelay.cli.commands import serve
from tests.cli.commands import OwnerAtTerminal, failure, run
from tests.support.process import ServerProcess, formrelay, storage_flags
from tests.support.server import Server


@pytest.fixture
def sqlite(tmp_path):
    return StorageSettings(tmp_path / "my data")


def test_flags_win_over_variables_and_a_variable_can_hold_a_list(monkeypatch):
    served = []
    monkeypatch.setattr(serve, "_serve", lambda settings, as_json: settings)
    monkeypatch.setattr(serve, "run", served.append)
    monkeypatch.setattr(serve.logs, "configure", lambda log_format: None)
    variables = {"PORT": "1", "MAX_QUESTIONS": "7", "ALLOW": "localhost, [::1]:80 a.example", "FONT_DIR": "a b:c"}
    flags = ("--port=2", "--data-dir=~/data", "--trusted-proxy=::1", "--trusted-proxy=127.0.0.1")
    run("serve", *flags, **{f"FORMRELAY_{name}": value for name, value in variables.items()})
    run("serve")
    changed = Settings(StorageSettings(Path.home() / "data"), Limits(questions=7), port=2)
    lists = {"allow": ("localhost", "[::1]:80", "a.example"), "trusted_proxy": ("::1", "127.0.0.1")}
    assert served == [replace(changed, font_dir=(Path("a b"), Path("c")), **lists), Settings()]


@pytest.mark.parametrize(
    ("name", "value"), [("port", "65536"), ("port", "http"), ("max-questions", "0"), ("log-format", "xml")]
)
def test_a_bad_value_is_refused_by_name_as_a_flag_and_as_a_variable(name, value):
    variable = "FORMRELAY_" + name.upper().replace("-", "_")
    for finished in (run("serve", f"--{name}={value}"), run("serve", **{variable: value})):
        assert finished.status == 2
        assert f"'--{name}' (env var: '{variable}')" in finished.err


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
async def test_serve_says_how_to_make_an_owner_keeps_its_data_private_and_stops_cleanly(sqlite, stop):
    async with ServerProcess(sqlite) as server:
        server.process.send_signal(stop)
        assert await server.ended() == 0
    assert f"formrelay owner add you@example.org --data-dir '{sqlite.data_dir}'" in "".join(server.log)
    assert server.log[-1].endswith("Stopped.\n")
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in sqlite.data_dir.rglob("*")} == {0}


async def test_serve_refuses_a_port_in_use_an_unusable_folder_and_a_second_server(sqlite, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"Port {port} on" in failure(await formrelay("serve", *storage_flags(sqlite), "--port", port))
    (tmp_path / "file").touch()
    assert "--data-dir" in failure(await formrelay("serve", "--port=0", "--data-dir", tmp_path / "file" / "data"))
    async with Server(sqlite):
        assert str(sqlite.data_dir) in failure(await formrelay("serve", *storage_flags(sqlite), "--port=0"))


async def test_owners_are_managed_while_the_server_runs(server, api, storage):
    async def owner(*arguments):
        return await formrelay("owner", *arguments, *storage_flags(storage))

    added = json.loads((await owner("add", "second@example.org", "--json")).out)
    assert list(added) == ["id", "token", "signin_url"]
    assert await OwnerAtTerminal(server.url, added["token"]).items("form", "list") == []
    assert (await owner("link", "second@example.org")).out.startswith(f"{server.url}/welcome/")
    assert "--erase" in failure(await owner("remove", "owner@example.org"))
    assert (await owner("remove", "owner@example.org", "--erase")).status == 0
    assert [each["email"] for each in json.loads((await owner("list", "--json")).out)["items"]] == [
        "second@example.org"
    ]


@pytest.mark.parametrize("database_kind", ["sqlite", "postgres"])
async def test_status_shows_every_owners_trouble_without_the_secret_part_of_a_url(server, api, receiver, storage):
    assert "All is well" in (await formrelay("status", *storage_flags(storage))).out
    other = await server.new_owner("other@example.org")
    await other.publish()
    receiver.reply = 404
    await api.add_destination(f"{receiver.url}/secret")
    await other.add_destination(f"{receiver.url}/secret", kind="trigger", retry=[])
    await api.submit(note="1")
    await other.submit(note="1")
    await server.until_idle()
    printed = (await formrelay("status", "--json", *storage_flags(storage))).out
    assert [(each["owner"], each["state"], each["failed"]) for each in json.loads(printed)["items"]] == [
        ("owner@example.org", "idle", 1),
        ("other@example.org", "held", 0),
    ]
    assert "secret" not in printed


@pytest.mark.parametrize("command", [("status",), ("owner", "list"), ("backup", "saved")])
async def test_a_folder_that_holds_no_installation_is_said_so_and_not_created(tmp_path, command):
    assert str(Path("typo")) in failure(await formrelay(*command, "--data-dir=typo", cwd=tmp_path))
    assert list(tmp_path.iterdir()) == []


async def test_a_backup_restores_into_an_empty_folder_and_no_other(api, storage, sqlite, tmp_path):
    submission = await api.submit(note="Kept")
    saved = await formrelay("backup", tmp_path / "saved", "--json", *storage_flags(storage))
    assert json.loads(saved.out)["submissions"] == 1
    assert "submissions: 1" in (await formrelay("restore", tmp_path / "saved", *storage_flags(sqlite))).out
    assert "empty" in failure(await formrelay("restore", tmp_path / "saved", *storage_flags(sqlite)))
    async with Server(sqlite) as restored:
        stored = await restored.api(api.token).get(f"/api/submissions/{submission['id']}")
        assert stored["answers"] == {"note": "Kept"}
