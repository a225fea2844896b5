"""The report by respondent as a PDF. Only `pdf_process` runs this, so the server never imports Typst or Pillow."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, cast

import msgspec

from formrelay.base.clock import as_datetime
from formrelay.forms.answers import Revision
from formrelay.reports.content import Block, build_report

if TYPE_CHECKING:
    from typst import Fonts

_LAYOUT = files("formrelay.reports").joinpath("templates/report.typ").read_bytes()
_EACH_ALONE = b"#for character in json(bytes(sys.inputs.report)) { block(character) }"

_UNDRAWN = re.compile(r'^error: PDF/A-2b error: the text `"(.+)"` could not be displayed', re.MULTILINE)
_RUST_ESCAPE = re.compile(r"\\u\{([0-9a-f]+)\}")
_CONTROLS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffe\uffff]")
_LINE_ENDS = re.compile("\r\n?|[\u2028\u2029]")
_MAX_NAMED = 12
_PHOTO_MM = 80
_MM_PER_PIXEL = 0.26


def report_pdf(revision: Revision, read_file: Callable[[str], bytes], font_dirs: Sequence[Path] = ()) -> bytes:
    """The report as a PDF. `read_file` reads a file by its id."""
    report = build_report(revision)
    changed = as_datetime(revision.modified_at or revision.submitted_at)
    fonts = _fonts(tuple(font_dirs))
    with TemporaryDirectory(prefix="formrelay-report-") as folder:
        data = msgspec.to_builtins(report) | {
            "document_title": report.title[:200],
            "date": {"year": changed.year, "month": changed.month, "day": changed.day},
            "footer": f"Respondent {revision.respondent_id} · revision {revision.number} · {revision.submission_id}",
            "photos": _write_photos(report.blocks, read_file, Path(folder)),
        }
        missing: set[str] = set()
        while True:
            shown = _spelt_out(data, {ord(character): f"[{_code(character)}]" for character in missing})
            pdf, suspects = _typeset(_LAYOUT, shown | {"notice": _notice(missing)}, fonts, folder)
            if not suspects:
                return pdf
            # A mark takes its letter down with it, so the letter is the last to be blamed. Every round adds one.
            marks = {character for character in suspects if unicodedata.category(character).startswith("M")}
            missing |= _typeset(_EACH_ALONE, sorted(suspects), fonts, folder)[1] or marks or suspects


@cache
def _fonts(font_dirs: tuple[Path, ...]) -> "Fonts":
    import typst

    return typst.Fonts(font_paths=list(font_dirs))


def _typeset(source: bytes, data: Any, fonts: "Fonts", root: str) -> tuple[bytes, set[str]]:
    """The PDF, or else the characters that no font could draw. Only under PDF/A does typst tell of those."""
    import typst

    report = msgspec.json.encode(data).decode()
    compiler = typst.Compiler(source, root, fonts, sys_inputs={"report": report})
    try:
        return cast(bytes, compiler.compile(pdf_standards=["a-2b"])), set()
    except typst.TypstError as error:
        named = _RUST_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), "".join(_UNDRAWN.findall(error.diagnostic)))
    if undrawn := {character for character in named if not character.isascii() and character in report}:
        return b"", undrawn
    # PDF/A has further rules, such as on a font's licence, that an ordinary PDF need not keep.
    return cast(bytes, compiler.compile()), set()


def _spelt_out(value: Any, codes: dict[int, str]) -> Any:
    """`value` with a code in place of each character that cannot be printed."""
    if isinstance(value, str):
        text = _LINE_ENDS.sub("\n", value).replace("\t", "    ").translate(codes)
        return _CONTROLS.sub(lambda control: f"[{_code(control[0])}]", text)
    if isinstance(value, dict):
        return {name: _spelt_out(member, codes) for name, member in value.items()}
    return [_spelt_out(item, codes) for item in value] if isinstance(value, list | tuple) else value


def _code(character: str) -> str:
    return f"U+{ord(character):04X}"


def _notice(missing: set[str]) -> str:
    if not missing:
        return ""
    names = [f"{_code(each)} {unicodedata.name(each, '')}".strip() for each in sorted(missing)[:_MAX_NAMED]]
    more = f" and {len(missing) - len(names):,} more" if len(missing) > len(names) else ""
    return (
        f"No font on the server has these characters, so each is printed as its code: {', '.join(names)}{more}. "
        "The answers themselves are intact. The operator can install the Noto fonts or add a font folder."
    )


def _write_photos(blocks: Sequence[Block], read_file: Callable[[str], bytes], folder: Path) -> dict[str, Any]:
    """Each readable photo's path in `folder` and its printed width in millimetres, by file id."""
    from formrelay.reports.photos import printable

    photos = {}
    for number, file_id in enumerate(dict.fromkeys(_photo_ids(blocks))):
        try:
            content = read_file(file_id)
        except FileNotFoundError:
            continue
        if picture := printable(content):
            jpeg, (width, height) = picture
            (folder / f"{number}.jpg").write_bytes(jpeg)
            scale = min(_MM_PER_PIXEL, _PHOTO_MM / max(width, height))
            photos[file_id] = {"path": f"/{number}.jpg", "width": width * scale}
    return photos


def _photo_ids(blocks: Sequence[Block]) -> Iterator[str]:
    for block in blocks:
        yield from (file.file_id for file in block.files if file.photo and file.file_id)
        for entry in block.entries:
            yield from _photo_ids(entry)
