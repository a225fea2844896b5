"""Reads a set-up's folder, from a disk or from a zip archive, and fills in its variables and templates."""

import io
import mimetypes
import tomllib
import zlib
from collections.abc import Callable, Mapping
from typing import Any
from zipfile import BadZipFile, ZipFile

from formrelay.app.setup.document import FILE_NAME, FILE_SUFFIX, Setup, read_setup
from formrelay.app.setup.steps import concerning
from formrelay.app.setup.variables import filled
from formrelay.base.errors import BadContent, quoted
from formrelay.base.limits import Limits
from formrelay.destinations import registry
from formrelay.forms.uploads import Upload

ReadFile = Callable[[str], bytes]


def read_folder(read: ReadFile, variables: Mapping[str, str]) -> Setup:
    try:
        setup = read_setup(tomllib.loads(_text(read, FILE_NAME)))
    except tomllib.TOMLDecodeError as error:
        raise BadContent(f"{FILE_NAME}: {error}.") from None
    missing: dict[str, None] = {}
    for form in setup.forms:
        with concerning(f"the form {quoted(form.key)}"):
            form.source = filled(form.source, variables, missing)
            form.destinations = [_with_files(read, filled(each, variables, missing)) for each in form.destinations]
    if missing:
        raise BadContent(f"Nothing was changed. These variables are not set, or are empty: {', '.join(missing)}")
    return setup


def read_archive(content: bytes, variables: Mapping[str, str], limits: Limits) -> tuple[Setup, dict[str, Upload]]:
    """The set-up in a zip archive, and its files by their paths. The archive may hold it inside a folder."""
    try:
        with ZipFile(io.BytesIO(content)) as archive:
            sizes = {each.filename: each.file_size for each in archive.infolist()}
            main = min((name for name in sizes if name.rpartition("/")[2] == FILE_NAME), key=len, default=FILE_NAME)
            unpacked = 0

            def read(path: str) -> bytes:
                nonlocal unpacked
                if (name := main.removesuffix(FILE_NAME) + path) not in sizes:
                    raise BadContent(f"There is no file {quoted(path)} in the archive.")
                unpacked += sizes[name]
                limits.check("request_bytes", unpacked, "The set-up, unpacked,")
                if name == main:
                    limits.check("answers_bytes", sizes[name], FILE_NAME)
                with archive.open(name) as file:
                    return file.read(sizes[name])

            setup = read_folder(read, variables)
            return setup, {path: Upload.of(path, mimetypes.guess_type(path)[0], read(path)) for path in setup.paths}
    except (BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError):
        raise BadContent("This is not a zip archive, or it is damaged or has a password.") from None


def _with_files(read: ReadFile, settings: dict[str, Any]) -> dict[str, Any]:
    """Settings with the content of each file, such as `body`, in place of its path, such as `body_file`."""
    whole: dict[str, Any] = {}
    for name, value in settings.items():
        plain = name.removesuffix(FILE_SUFFIX)
        if plain != name and plain in registry.FIELDS and isinstance(value, str):
            if plain in settings:
                raise BadContent(f"a destination has both {plain} and {name}. Remove one.")
            whole[plain] = _text(read, value)
        else:
            whole[name] = _with_files(read, value) if isinstance(value, dict) else value
    return whole


def _text(read: ReadFile, name: str) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(read(name)), "utf-8-sig").read()
    except UnicodeDecodeError:
        raise BadContent(f"{name} is not text in UTF-8. Save it as UTF-8.") from None
