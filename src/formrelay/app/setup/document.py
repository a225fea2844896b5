"""The shape of formrelay.toml. The API takes the same as JSON, with its variables and templates filled in."""

from typing import Any

import msgspec
from msgspec import Struct

from formrelay.base.errors import BadContent, quoted

FILE_NAME = "formrelay.toml"
FILE_SUFFIX = "_file"  # `body_file` is the path of a file that holds `body`


class _Entry(Struct, forbid_unknown_fields=True, omit_defaults=True):
    pass


class ModelEntry(_Entry):
    key: str
    file: str
    id: str | None = None
    name: str | None = None


class VersionEntry(_Entry):
    file: str
    published: str | None = None  # the path of its `history.Published`
    xform: str | None = None  # the path of what phones get
    media: dict[str, str] = {}  # each file's path, by the name that the form knows it by
    language: str | None = None  # this and `renamed` are for a file that is new or edited
    renamed: dict[str, str] = {}

    @property
    def paths(self) -> list[str]:
        return [path for path in (self.file, self.published, self.xform, *self.media.values()) if path is not None]


class FormEntry(_Entry):
    key: str
    versions: list[VersionEntry]
    expect_every: Any = None
    source: dict[str, Any] | None = None
    destinations: list[dict[str, Any]] = []


class Setup(_Entry):
    models: list[ModelEntry] = []
    forms: list[FormEntry] = []

    @property
    def paths(self) -> list[str]:
        """The files that go to the server beside it."""
        of_forms = (path for form in self.forms for version in form.versions for path in version.paths)
        return list(dict.fromkeys([*(model.file for model in self.models), *of_forms]))


def read_setup(document: Any) -> Setup:
    try:
        setup = msgspec.convert(document, Setup)
    except msgspec.ValidationError as error:
        raise BadContent(f"{FILE_NAME}: {error}.") from None
    _check_distinct([model.key for model in setup.models], "data models have the key")
    _check_distinct([form.key for form in setup.forms], "forms have the key")
    for form in setup.forms:
        place = f"{FILE_NAME}: the form {quoted(form.key)}"
        if not form.versions:
            raise BadContent(f"{place} needs a version.")
        if any(version.published is None for version in form.versions[:-1]):
            raise BadContent(f"{place} has two new versions. Apply the first, export, and then add the second.")
        if not all(isinstance(each.get("name"), str) and each["name"].strip() for each in form.destinations):
            raise BadContent(f'{place} has a destination with no "name". Destinations are matched by their names.')
        names = [matched_name(each["name"]) for each in form.destinations]
        _check_distinct(names, f"destinations of the form {quoted(form.key)} have the name")
    return setup


def matched_name(name: str | None) -> str:
    """The same text for all spellings of a destination's name."""
    return (name or "").strip().casefold()


def _check_distinct(names: list[str], what: str) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise BadContent(f"{FILE_NAME}: two {what} {quoted(name)}. Remove or rename one.")
        seen.add(name)
