"""Reads a Kobo asset, or one version of it.

Its questions are read from its rows and not through pyxform, which refuses some forms that Kobo has deployed.
"""

import re
from collections.abc import Sequence
from typing import Any

from formrelay.base.errors import BadContent
from formrelay.base.exact_json import optional_text
from formrelay.base.limits import Limits
from formrelay.formats.kobo.sheets import languages_of, rows_of, settings_of
from formrelay.formats.xforms.choices import ChoiceFiles
from formrelay.formats.xforms.kobo_groups import expand_groups
from formrelay.formats.xforms.paths import with_keys
from formrelay.formats.xforms.rows import RowReader
from formrelay.formats.xforms.sheets import Sheets
from formrelay.formats.xforms.texts import choose_language
from formrelay.formats.xforms.xform import encrypted
from formrelay.forms.model import Form, Question
from formrelay.forms.uploads import Upload

VALIDATION_STATUS = "_validation_status"
STATUS_QUESTION = Question(VALIDATION_STATUS, "SINGLE_LINE", "Validation status", path=VALIDATION_STATUS)


def is_asset(document: Any) -> bool:
    return isinstance(document, dict) and isinstance(document.get("content"), dict) and "survey" in document["content"]


def read_asset(
    asset: dict[str, Any], *, fallback_key: str, language: str | None, media: Sequence[Upload], limits: Limits
) -> Form:
    content = asset["content"]
    settings = settings_of(content)
    if settings.get("public_key") or asset.get("deployment__encrypted") is True:
        raise encrypted("its settings have a public_key")
    languages = languages_of(content)
    wanted = choose_language(language, [each for each in languages if each]) if language else None
    preferred = [each for each in (wanted, settings.get("default_language")) if each]
    choices = rows_of(content, "choices")
    reader = RowReader([*preferred, *languages, None], choices, ChoiceFiles(media, limits), limits)
    questions = tuple(reader.questions(iter(expand_groups(rows_of(content, "survey"), choices))))
    if not questions:
        raise BadContent("The Kobo asset has no questions in content.survey.")
    key, version = optional_text(asset.get("uid"), "uid"), optional_text(asset.get("version_id"), "version_id")
    if of_asset := re.search(r"/assets/(\w+)/versions/", str(asset.get("url"))):
        key, version = of_asset[1], key
    key = key or fallback_key
    return Form(
        key=key,
        name=optional_text(asset.get("name"), "name") or settings.get("form_title") or key,
        questions=with_keys((*questions, STATUS_QUESTION), {VALIDATION_STATUS: VALIDATION_STATUS}),
        instance_name=reader.with_paths(settings.get("instance_name", "")),
        groups=tuple(reader.groups),
        source="kobo",
        source_version=version,
        display_only=tuple(reader.display_only),
        username_paths=tuple(reader.paths_by_type["username"]),
        device_id_paths=tuple(reader.paths_by_type["deviceid"]),
    )


def asset_sheets(asset: dict[str, Any], form: Form) -> Sheets:
    """The asset as the XLSForm that phones are served."""
    content = asset["content"]
    settings = {name: text for name, text in settings_of(content).items() if name in ("style", "instance_name")}
    settings |= {"form_title": form.name, "form_id": form.key, "allow_choice_duplicates": "yes"}
    if form.source_version:
        settings["version"] = form.source_version
    if language := languages_of(content)[0]:
        settings["default_language"] = language
    return {"survey": rows_of(content, "survey"), "choices": rows_of(content, "choices"), "settings": [settings]}
