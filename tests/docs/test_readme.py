"""The README's quickstart, run as it is written; and the links of all pages."""

import asyncio
import os
import re
import shutil
import signal
import socket
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from tests.support.field_forms import xlsform
from tests.support.process import environment
from tests.support.samples import ROOT


def scripts(heading):
    section = (ROOT / "README.md").read_text().partition(f"## {heading}")[2].partition("\n## ")[0]
    return re.findall(r"```sh\n(.*?)```", section, re.DOTALL)


@asynccontextmanager
async def terminal(script, folder):
    shell = await asyncio.create_subprocess_exec(
        *("sh", "-ec", script),
        cwd=folder,
        env=environment(),
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
        start_new_session=True,
    )
    try:
        yield shell
    finally:
        if shell.returncode is None:
            os.killpg(shell.pid, signal.SIGKILL)
        await shell.communicate()


async def test_the_quickstart_delivers_the_matching_response_and_its_edit(tmp_path):
    if not Path(sys.prefix, "bin/activate").exists():
        pytest.skip("the quickstart needs a virtual environment")
    for port in (8000, 9000):
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            pytest.skip(f"the quickstart needs port {port}, which is in use")
    (tmp_path / ".venv").symlink_to(sys.prefix)
    serve, listen, *steps = scripts("Quickstart")

    async with terminal(serve, tmp_path) as server, terminal(listen, tmp_path) as receiver:
        for shell in (server, receiver):
            await shell.stdout.readuntil(b"Listening on")
        async with terminal("".join(steps), tmp_path) as commands:
            printed, _ = await commands.communicate()
        assert commands.returncode == 0, printed.decode()
        arrived = (await receiver.stdout.readuntil(b"north gate")).decode()

    assert re.findall(r'"Event": "(\w+)"', arrived) == ["created", "modified"]
    assert "visit-2" not in arrived


async def test_three_commands_lead_from_an_xlsform_to_a_query(server, api, postgres, tmp_path):
    if not shutil.which("psql"):
        pytest.skip("psql is not installed")
    (tmp_path / "households.xlsx").write_bytes(xlsform("type | name | label \n text | village | Village"))
    url = postgres.new_database("template0")
    [script] = scripts("From an XLSForm to SQL")
    publish, add, ask = re.sub(r"postgresql://\S+", url, script).splitlines()
    assert script.count("postgresql://") == 2

    async def run(*commands):
        exports = f"export PATH={Path(sys.executable).parent}:$PATH FORMRELAY_URL={server.url}"
        async with terminal("\n".join((exports, f"export FORMRELAY_TOKEN={api.token}", *commands)), tmp_path) as shell:
            printed, _ = await shell.communicate()
        assert shell.returncode == 0, printed.decode()
        return " ".join(printed.decode().split())

    assert "(0 rows)" in await run(publish, add, ask)
    await api.submit(form="households", village="Kisumu")
    await server.until_idle()
    assert "Kisumu | 1" in await run(ask)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))], ids=lambda page: page.name
)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in (ROOT / "docs").glob("*.md") if f"(docs/{page.name})" not in readme] == []
