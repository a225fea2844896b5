"""Prints what publishing a form's file would change, and what keeps a version from phones."""

from collections.abc import Iterator
from typing import Any

from formrelay.base.errors import quoted
from formrelay.base.plurals import counted
from formrelay.cli.output import print_rows, say


def print_changes(changes: Any) -> None:
    key = changes["key"]
    if changes["id"] is None:
        say(f"{key} would be a new form, with {counted(len(changes['added']), 'question')}.")
    elif changes["changed"]:
        say(f"{key} (form {changes['id']}) would get version {changes['version']}.")
    else:
        say(f"{key} (form {changes['id']}) would stay at version {changes['version']}: nothing changes.")
    print_rows(_rows(changes))
    for line in _phone_problems(changes):
        say(line)
    if changes["shares_no_question"]:
        say(f"This file shares no question with the form {key}, which it would replace. Is it the right file?")
    if changes["needs_confirmation"]:
        say("Publishing it needs --confirm. If a question was only renamed, say so with --renamed old=new.")


def warnings(form: Any) -> list[str]:
    """What keeps a published version from working on phones."""
    missing = ", ".join(form["missing_media"])
    return [
        *_phone_problems(form),
        *([f"Missing media: {missing}. Publish the form again with them."] if missing else []),
    ]


def _phone_problems(form: Any) -> Iterator[str]:
    if form["phone_problems"]:
        kept = f"They keep version {form['phone_version']}." if form["phone_version"] else "They have no other."
        yield f"Phones do not get version {form['version']}. {kept} The reasons:"
        yield from (f"  {problem}" for problem in form["phone_problems"])


def _rows(changes: Any) -> Iterator[tuple[str, str, str]]:
    for kind in ("added", "dropped") if changes["id"] else ():
        yield from ((kind, each["name"], each["text"]) for each in changes[kind])
    yield from (("renamed", each["old"], f"is now {each['new']}") for each in changes["renamed"])
    yield from (("retyped", each["name"], f"from {each['old']} to {each['new']}") for each in changes["retyped"])
    yield from (("dropped options", each["name"], ", ".join(each["options"])) for each in changes["dropped_options"])
    if changes["language"]:
        yield "language", changes["language"], " "
    if changes["dropped_language"]:
        yield "language", "the default", f"the file lacks {quoted(changes['dropped_language'])}"
    yield from (("new media", name, " ") for name in changes["new_media"])
    yield from (("missing media", name, " ") for name in changes["missing_media"])
    for each in changes["destinations"]:
        for kind in ("dropped", "retyped", "renamed"):
            if each[kind]:
                yield "affected", f"destination {each['id']}", f"{each['url']} uses the {kind} {', '.join(each[kind])}"
