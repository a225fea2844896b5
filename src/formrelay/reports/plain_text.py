"""The report by respondent as plain text, for email."""

from collections.abc import Callable, Iterator, Sequence

from formrelay.forms.answers import Revision
from formrelay.reports.content import Block, build_report

_INDENT = "    "

_FileUrl = Callable[[str], str]


def text_lines(revision: Revision, file_url: _FileUrl) -> Iterator[str]:
    """Each line ends with a line break. All lines of an answer are indented, so that none can pass for a question."""
    report = build_report(revision)
    yield " ".join(report.title.splitlines()) + "\n"
    if report.label:
        yield " ".join(report.label.splitlines()) + "\n"
    yield "\n"
    for fact in report.facts:
        yield f"{fact.name}: {' '.join(fact.value.splitlines())}\n"
    for line in _questions(report.blocks, file_url):
        yield f"{line}\n"


def _questions(blocks: Sequence[Block], file_url: _FileUrl) -> Iterator[str]:
    for block in blocks:
        yield ""
        yield " ".join(block.question.splitlines())
        for text in _answer(block, file_url):
            yield from (line and _INDENT + line for line in text.splitlines() or [""])


def _answer(block: Block, file_url: _FileUrl) -> Iterator[str]:
    if block.kind == "unanswered":
        yield "No answer"
    for rank, text in enumerate(block.texts, 1):
        yield {"list": "- ", "ranking": f"{rank}. "}.get(block.kind, "") + text
    for pair in block.pairs:
        yield f"{pair.name}: {pair.value}"
    if block.table:
        for name, *cells in block.table.rows:
            yield name
            yield from (f"- {column}: {cell}" for column, cell in zip(block.table.columns, cells, strict=True) if cell)
    for file in block.files:
        yield f"{file.name} ({file.note})"
        if address := file_url(file.file_id) if file.file_id else file.url:
            yield address
    for number, entry in enumerate(block.entries, 1):
        if block.kind == "repeat":
            yield from ("", f"[{number} of {len(block.entries)}]")
        yield from _questions(entry, file_url)
