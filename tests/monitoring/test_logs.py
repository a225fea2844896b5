import asyncio
import json
import logging
import re
import warnings

import pytest

from formrelay.base import logs
from tests.support.process import ServerProcess


@pytest.fixture
def configure():
    root = logging.getLogger()
    handlers, level = root.handlers[:], root.level
    root.handlers.clear()  # else pytest's own would be closed
    yield logs.configure
    logging.captureWarnings(False)
    root.handlers[:] = handlers
    root.setLevel(level)
    logging.getLogger("formrelay").setLevel(logging.NOTSET)


def test_a_json_entry_is_one_line_whatever_its_message_holds(configure, capsys):
    configure("json")
    logging.getLogger("formrelay.test").info("%s", 'a "b"\nc\x00é')
    [line] = capsys.readouterr().err.splitlines()
    entry = json.loads(line)
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", entry.pop("time"))
    assert entry == {"level": "info", "logger": "formrelay.test", "message": 'a "b"\nc\x00é'}


def test_a_json_trace_has_the_place_and_type_of_a_fault_but_not_its_message(configure, capsys):
    configure("json")
    answer = "a respondent's words"
    try:
        raise ValueError(answer)
    except ValueError:
        logging.getLogger("formrelay.test").exception("It failed")
    [line] = capsys.readouterr().err.splitlines()
    trace = json.loads(line)["trace"]
    assert (__file__ in trace, trace.endswith("ValueError"), answer in line) == (True, True, False)


async def test_what_libraries_report_is_logged_without_the_values_in_it(configure, capsys):
    configure("text")
    answer, loop = "a respondent's words", asyncio.get_running_loop()
    loop.create_future().set_exception(ValueError(answer))
    loop.call_soon(int, answer)
    await asyncio.sleep(0)
    logging.getLogger("library").warning("Cannot use %s", answer)
    with warnings.catch_warnings(action="always"):
        warnings.warn(answer, stacklevel=1)
    log = capsys.readouterr().err
    assert "respondent" not in log
    for words in ("asyncio: Future exception was never retrieved", "callback int", "library: Cannot use", "warnings"):
        assert words in log


@pytest.mark.only_on("sqlite")
async def test_every_line_of_a_server_is_json_from_start_to_stop(storage):
    async with ServerProcess(storage, "--log-format=json") as server:
        server.process.terminate()
        assert await server.ended() == 0
    assert f"Listening on {server.url}" in [json.loads(line)["message"] for line in server.log]
