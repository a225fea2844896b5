"""The operator's log: one line for each event, as text or as JSON."""

import json
import logging
import re
import sys
import traceback
from typing import Any

from formrelay.base.clock import iso

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_DETAILS = re.compile(r"(\s*[\n(<'\"]|(?<=Warning):).*", re.DOTALL)


def _message(record: logging.LogRecord) -> str:
    """A log record's text, without a library's values: asyncio's quote a call's arguments and an exception's text."""
    if record.name.partition(".")[0] == "formrelay":
        return record.getMessage()
    return f"{record.name}: {_DETAILS.sub('', str(record.msg))}"


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        moment, message = iso(int(record.created * 1000)), _message(record)
        trace = self.formatException(record.exc_info) if record.exc_info and record.exc_info[0] else None
        if self._as_json:
            entry = {"time": moment, "level": record.levelname.lower(), "logger": record.name, "message": message}
            return json.dumps(entry | ({"trace": trace} if trace else {}))
        line = f"{moment} {record.levelname:<7} {message if message.isprintable() else _CONTROL.sub(' ', message)}"
        return f"{line}\n{trace}" if trace else line

    def formatException(self, ei: Any) -> str:
        """An exception's place and type, but not its message, which may quote an answer or a secret."""
        kind, _, trace = ei
        return "".join(traceback.format_tb(trace)) + str(kind.__qualname__)


def configure(log_format: str) -> None:
    # No line shows these, and finding them out takes time for each. The logging HOWTO names the switches.
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    logging._srcfile = None
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(as_json=log_format == "json"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)  # they would go straight to standard error, and may quote a cell or a parameter
    logging.getLogger("formrelay").setLevel(logging.INFO)
