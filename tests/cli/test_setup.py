"""The set-up as files: exported from one account, and applied to another."""

import json
import tomllib

import pytest

from formrelay.app.setup.variables import is_secret_url
from formrelay.destinations import registry
from formrelay.sources.registry import TOOLS
from tests.cli.commands import OwnerAtTerminal
from tests.support import central, kobo
from tests.support.api import VISITS, multipart
from tests.support.field_forms import xlsform
from tests.support.mail import MailServer
from tests.support.server import Server
from tests.upgrade.fixture import RELEASES, Fixture

HOST_KEY = "SHA256:" + "a" * 43


@pytest.fixture
async def production(new_storage):
    async with Server(new_storage()) as server:
        api = await server.new_owner("production@example.org")
        yield server, api, OwnerAtTerminal(server.url, api.token)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


async def every_version(api):
    shown = {}
    for form in await api.items("/api/forms"):
        for number in range(1, form["version"] + 1):
            version = await api.get(f"/api/forms/{form['id']}", version=number)
            shown[form["key"], number] = version | {"id": None, "last_received_at": None}
    return shown


async def changes(cli, folder, *flags, **variables):
    applied = await cli.json("setup", "apply", folder, *flags, **variables)
    return [(each["action"], each["kind"], each["name"] or each["key"]) for each in applied["changes"]]


def survey(name):
    return xlsform(f"type|name|label::English|label::French\ninteger|{name}|Depth|Profondeur\ntext|who|Who|Qui")


@pytest.mark.only_on("sqlite", "postgres")
async def test_every_type_is_the_same_on_an_empty_server(server, api, cli, production, tmp_path):
    other_server, other, other_cli = production
    async with MailServer() as mail, kobo.Kobo() as at_kobo, central.Central(server.clock) as at_central:
        for each in (server, other_server):
            await each.restart(smtp_url=mail.url, mail_from="relay@example.org")
        cli, other_cli = OwnerAtTerminal(server.url, api.token), OwnerAtTerminal(other_server.url, other.token)
        await api.publish_example()
        await api.publish(key="../Thiès/CON")
        files = ("file", "pumps.xlsx", survey("depth")), ("file", "a logo.png", b"logo")
        await api.post("/api/forms", data=multipart(*files, key="pumps", language="French"))
        await api.post("/api/forms", data=multipart(("file", "b.xlsx", survey("m")), key="pumps", renamed="depth=m"))
        await api.patch("/api/forms/pumps", {"label": "{who}", "expect_every": 3600})
        at_kobo.deploy(kobo.asset())
        at_central.versions = {"1": central.xform("1"), "2": central.xform("2", ["use", "name"])}
        await api.post("/api/sources", at_kobo.source | {"every": None})
        await api.post("/api/sources", at_central.source | {"delete": True})
        login, hook = {"username": "ann", "password": "hush${1}"}, "http://127.0.0.1:1"
        oauth2 = {"token_url": f"{hook}/token", "client_id": "id", "client_secret": "hush"}
        for name, url, fields in [
            ("plain", f"{hook}/a", {"when": 'm > 3 and who = "${x} $${y}"', "only": ["m"], "retry": [], "rate": 0.5}),
            ("keyed", f"{hook}/b", {"headers": {"X-Key": "hush"}, "auth": {"oauth2": oauth2}, "version": 1}),
            ("chat", f"{hook}/hooks/hush", {"body": '{"a": "${{ answers.m }}"}', "on_deleted": {"body": "{}"}}),
            ("trigger", f"{hook}/c", {"kind": "trigger", "format": "xml"}),
            ("mail", "mailto:a@example.org", {"subject": "{{ answers.m }}", "body": "Two\nlines"}),
            ("ftp", "ftp://127.0.0.1:1/in", {"auth": login}),
            ("sftp", "sftp://127.0.0.1:1/in", {"auth": login, "mirror": True, "host_key": HOST_KEY}),
            ("s3", "s3://bucket/in", {"auth": login, "endpoint": hook}),
            ("tables", "postgresql://127.0.0.1:1/db", {"auth": login}),
        ]:
            await api.add_destination(url, "pumps", name=name, **fields)
        assert {each["type"] for each in await api.items("/api/destinations")} == set(registry.TYPES)
        assert {each["type"] for each in await api.items("/api/sources")} == set(TOOLS)
        await server.until_idle()

        first, second = tmp_path / "first", tmp_path / "second"
        names = (await cli.json("setup", "export", first))["variables"]
        assert not [path for path, content in contents(first).items() if b"hush" in content]
        variables = dict.fromkeys(names, "hush") | {
            "PUMPS_CHAT_URL": f"{hook}/hooks/hush",
            "WELLS_SOURCE_USERNAME": central.EMAIL,
            "WELLS_SOURCE_PASSWORD": central.PASSWORD,
            next(name for name in names if name.endswith("SOURCE_TOKEN")): kobo.TOKEN,
        }
        assert len(variables) == len(names)
        for fault, cause in [
            ({"PUMPS_FTP_PASSWORD": None}, "PUMPS_FTP_PASSWORD"),
            ({"WELLS_SOURCE_PASSWORD": "wrong"}, 'the source of the form "wells"'),
        ]:
            assert cause in await other_cli.failure("setup", "apply", first, **variables | fault)
        planned = await changes(other_cli, first, "--dry-run", **variables)
        assert await other.items("/api/forms") == await other.items("/api/models") == []
        printed = await other_cli.text("setup", "apply", first, **variables)
        assert (printed.count("whsec_"), len(printed.splitlines())) == (4, len(planned) + 4)
        await other_server.until_idle()
        await other_cli.text("setup", "export", second)
        assert contents(second) == contents(first)
        assert await every_version(other) == await every_version(api)
        await other.submit_example()

        activity = await other.items("/api/activity")
        assert await other_cli.text("setup", "apply", first, "--prune", **variables) == "Nothing to change.\n"
        assert await other.items("/api/activity") == activity
        edit(first / "formrelay.toml", f'host_key = "{HOST_KEY}"', "timeout = 5")
        edit(first / "formrelay.toml", "delete = true", "")
        assert await changes(other_cli, first, "--prune", **variables | {"PUMPS_KEYED_X_KEY": "new"}) == [
            ("change", "destination", "keyed"),
            ("change", "destination", "sftp"),
            ("change", "source", "wells"),
        ]
        assert [each["host_key"] for each in await other.items("/api/destinations") if "host_key" in each] == [HOST_KEY]


@pytest.mark.parametrize("release", sorted(path.name for path in RELEASES.iterdir()))
async def test_what_a_release_stored_is_the_same_on_an_empty_server(release, new_storage, production, tmp_path):
    _, other, other_cli = production
    fixture, storage = Fixture(release, "sqlite", http=1, ftp=2), new_storage()
    fixture.install(storage)
    async with Server(storage) as server:
        api = server.api(fixture.observed["tokens"]["admin"])
        names = (await OwnerAtTerminal(server.url, api.token).json("setup", "export", tmp_path / "a"))["variables"]
        await other_cli.text("setup", "apply", tmp_path / "a", **dict.fromkeys(names, "hush"))
        assert await every_version(other) == await every_version(api)
        await other_cli.text("setup", "export", tmp_path / "b")
        assert contents(tmp_path / "b") == contents(tmp_path / "a")
        own = await changes(OwnerAtTerminal(server.url, api.token), tmp_path / "a", **dict.fromkeys(names, "hush"))
        assert {kind for _, kind, _ in own} <= {"destination"}  # which have got other secrets


async def test_only_prune_removes_and_never_a_form_with_submissions(api, cli, receiver, tmp_path):
    await api.add_destination(receiver.url, name="kept")
    await cli.text("setup", "export", folder := tmp_path / "setup")
    await api.patch("/api/destinations/1", {"auth": {"username": "ann", "password": "hush"}})
    await api.add_destination(receiver.url, name="extra")
    await api.publish_example()
    await api.submit_example()
    await api.publish(key="empty")
    await api.put("/api/models/unused", data=multipart(("file", "a.csv", b"id,name\n1,a")))
    assert {action for action, _, _ in await changes(cli, folder)} == {"keep"}
    assert (await api.get("/api/destinations/1"))["auth"]
    assert [each for each in await changes(cli, folder, "--prune") if each[0] != "keep"] == [
        ("change", "destination", "kept"),
        ("remove", "destination", "extra"),
        ("remove", "form", "empty"),
        ("remove", "model", "unused"),
    ]
    assert [each["auth"] for each in await api.items("/api/destinations")] == [None]
    assert len(await api.items("/api/forms/site-inspection/submissions")) == 1


async def test_an_edited_file_or_another_history_gives_one_new_version(api, cli, production, tmp_path):
    _, other, other_cli = production
    await cli.text("setup", "export", folder := tmp_path / "setup")
    (version,) = tomllib.loads((folder / "formrelay.toml").read_text())["forms"][0]["versions"]
    original = (folder / version["file"]).read_bytes()
    added = {"key": "new", "type": "SINGLE_LINE", "text": "New"}
    (folder / version["file"]).write_text(json.dumps(VISITS | {"questions": [added, *VISITS["questions"]]}))
    for each in (cli, other_cli):
        assert await changes(each, folder)
        assert await changes(each, folder) == []
    assert await every_version(other) == await every_version(api)
    (folder / version["file"]).write_bytes(original)
    assert await changes(cli, folder) == [("change", "form", "visits")]
    assert await changes(cli, folder) == []
    versions = await every_version(api)
    assert versions["visits", 3]["questions"] == versions["visits", 1]["questions"]


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ('body_file = "../outside.txt"', "leads out of"),
        ('body_file = "link.txt"', "leads out of"),
        ('body_file = "absent.txt"', "There is no file"),
        ('when = "absent = 1"', 'the destination "b" of the form "visits"'),
        ('body = "{{ answers.absent }}"', "absent"),
        ('when = "${ oops"', "${NAME}"),
        ("timeuot = 3", "timeuot"),
        ("timeout = 2026-01-01", "timeout"),
        ('[[forms.destinations]]\nname = "B"', "two destinations"),
        ('[[models]]\nkey = "a"\nfile = "/"', "leads out of"),
        ("=", "line"),
    ],
)
async def test_a_fault_stops_it_before_any_change(server, cli, tmp_path, more, cause):
    await cli.text("setup", "export", folder := tmp_path / "setup")
    (tmp_path / "outside.txt").write_text("{}")
    (folder / "link.txt").symlink_to(tmp_path / "outside.txt")
    toml = (folder / "formrelay.toml").read_text()
    (folder / "formrelay.toml").write_text(
        f'{toml}\n[[forms.destinations]]\nname = "b"\nurl = "http://127.0.0.1:1/"\n{more}\n'
    )
    other = await server.new_owner("other@example.org")
    assert cause in await cli.failure("setup", "apply", folder, FORMRELAY_TOKEN=other.token)
    assert await other.items("/api/forms") == []


async def test_a_version_and_a_destination_can_be_added_by_hand(api, cli, receiver, tmp_path):
    await api.post("/api/forms", data=multipart(("file", "a.xlsx", survey("depth")), key="pumps", language="French"))
    await api.add_destination(receiver.url, "pumps", when="depth > 3", only=["depth"])
    await cli.text("setup", "export", folder := tmp_path / "setup")
    (folder / "b.xlsx").write_bytes(survey("m"))
    with (folder / "formrelay.toml").open("a") as toml:
        toml.write('[[forms.versions]]\nfile = "b.xlsx"\nrenamed = {depth = "m"}\n')
        toml.write(f'[[forms.destinations]]\nname = "new"\nurl = "{receiver.url}"\nwhen = "m > 1"\n')
    assert await changes(cli, folder) == [("change", "form", "pumps"), ("add", "destination", "new")]
    assert await changes(cli, folder) == []
    question = (await api.get("/api/forms/pumps"))["questions"][0]
    assert (question["key"], question["id"], question["text"]) == ("m", 1, "Profondeur")


async def test_a_data_model_keeps_its_objects(api, cli, production, tmp_path):
    _, _, other_cli = production
    table = 'note;code;name\n"a, ""b""\nc";007;Thiès\n;=1+1;\n1.50;x;y\n'.encode()
    await api.put("/api/models/odd", data=multipart(("file", "a.csv", table), id="code", name="{name} ({note})"))
    await api.put("/api/models/one", data=multipart(("file", "a.csv", b'id\n"a;b"\n"c;d"\n')))
    await api.put("/api/models/none", data=multipart(("file", "a.csv", b"id,name\n")))
    await cli.text("setup", "export", tmp_path / "a")
    assert await changes(cli, tmp_path / "a") == []
    await other_cli.text("setup", "apply", tmp_path / "a")
    await other_cli.text("setup", "export", tmp_path / "b")
    assert contents(tmp_path / "b") == contents(tmp_path / "a")


async def test_a_late_fault_still_shows_the_new_signing_secrets(server, api, cli, receiver, tmp_path):
    await api.add_destination(receiver.url)
    async with central.Central(server.clock) as tool:
        await api.post("/api/sources", tool.source)
        await server.until_idle()
        await cli.text("setup", "export", folder := tmp_path / "setup")
        tool.versions = {"1": "not a form"}
        other = await server.new_owner("other@example.org")
        variables = {"WELLS_SOURCE_USERNAME": central.EMAIL, "WELLS_SOURCE_PASSWORD": central.PASSWORD}
        finished = await cli.run("setup", "apply", folder, FORMRELAY_TOKEN=other.token, **variables)
    assert (finished.status, "whsec_" in finished.out, "the source of the form" in finished.err) == (1, True, True)


def test_urls_that_are_secrets():
    for secret in (
        "https://hooks.slack.com/services/T0/B0/x",
        "https://prod-1.westus.logic.azure.com:443/workflows/a",
        "https://discord.com/api/webhooks/1/a",
        "https://example.org/in?api_key=a",
        "https://example.org/0f8fad5b-d9cb-469f-a165-70867728950e",
    ):
        assert is_secret_url(secret), secret
    for plain in ("https://example.org/hook", "https://example.org/people?key={{ submission.id }}", "s3://bucket/2026"):
        assert not is_secret_url(plain), plain


async def test_a_database_destination_with_a_new_name_keeps_its_tables(api, cli, tmp_path):
    login = {"username": "ann", "password": "hush"}
    added = await api.add_destination("postgresql://127.0.0.1:1/db", name="old", auth=login)
    variables = dict.fromkeys((await cli.json("setup", "export", folder := tmp_path / "setup"))["variables"], "hush")
    edit(folder / "formrelay.toml", 'name = "old"', 'name = "new"\nonly = ["note"]')
    assert await changes(cli, folder, **variables) == [("change", "destination", "new")]
    assert [(each["id"], each["name"]) for each in await api.items("/api/destinations")] == [(added["id"], "new")]
    edit(folder / "formrelay.toml", 'name = "new"', 'name = "other"')
    edit(folder / "formrelay.toml", ":1/db", ":1/other")
    assert await changes(cli, folder, **variables) == [("add", "destination", "other"), ("keep", "destination", "new")]
