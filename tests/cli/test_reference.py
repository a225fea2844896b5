import subprocess
import sys
from dataclasses import fields
from importlib.metadata import version

from formrelay.base.limits import Limits
from formrelay.base.settings import Settings, StorageSettings
from tests.cli import reference
from tests.cli.commands import run


def test_the_reference_is_up_to_date():
    assert reference.PAGE.read_text("utf-8") == reference.page(), "Run: python -m tests.cli.reference"


def test_every_setting_is_in_the_reference_as_a_flag_and_a_variable():
    names = {field.name for group in (Settings, StorageSettings) for field in fields(group)} - {"storage", "limits"}
    page = reference.page()
    for name in names | {f"max_{field.name}" for field in fields(Limits)}:
        assert f"| `--{name.replace('_', '-')}" in page
        assert f"`FORMRELAY_{name.upper()}`" in page


def test_every_command_takes_json_and_explains_itself_and_each_parameter():
    for path, command in reference.commands():
        assert "--json" in run(*path, "--help").out, path
        assert command.help, path
        assert [each.name for each in command.params if not each.help] == [], path


def test_it_tells_its_version():
    assert run("--version").out == f"formrelay {version('formrelay')}\n"


def test_help_loads_none_of_the_slow_libraries():
    traced = subprocess.run([sys.executable, "-X", "importtime", "-m", "formrelay", "--help"], capture_output=True)
    loaded = {line.rpartition("|")[2].strip() for line in traced.stderr.decode().splitlines()}
    assert traced.returncode == 0
    assert "typer" in loaded
    assert not loaded & {"sqlalchemy", "litestar", "aiohttp", "httpx", "pyxform", "openpyxl", "lark", "rich"}
