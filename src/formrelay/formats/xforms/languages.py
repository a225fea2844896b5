"""Languages as XLSForms name them: `French (fr)`."""

from collections.abc import Sequence

from formrelay.base.errors import BadContent, quoted


def choose_language(wanted: str, languages: Sequence[str]) -> str:
    """The language that has `wanted` as its full name, its name alone or its code."""
    if wanted in languages:
        return wanted
    folded = wanted.strip().casefold()
    found = [language for language in languages if folded in _spellings(language)]
    if len(found) == 1:
        return found[0]
    if not languages:
        raise BadContent(f"The form has no language {quoted(wanted)}: it names none. Leave the language out.")
    problem = "more than one language called" if found else "no language"
    raise BadContent(f"The form has {problem} {quoted(wanted)}. Use one of {', '.join(map(quoted, languages))}.")


def _spellings(language: str) -> set[str]:
    name, _, code = language.casefold().partition("(")
    return {language.casefold().strip(), name.strip(), code.rstrip(") ").strip()}
