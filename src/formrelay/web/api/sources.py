"""The API's routes for sources: forms in other tools, which the server keeps in step."""

from litestar import delete, get, patch, post
from litestar.types import ControllerRouterHandler
from msgspec import Struct

from formrelay.app.sources.configuration import ShownSource
from formrelay.base import exact_json
from formrelay.base.clock import iso, optional_iso
from formrelay.store.engine.pages import Paging
from formrelay.store.queries.sources import Problem, RoundCounts, SourceState
from formrelay.web.api.listing import After, Id, Limit, Listing, listing
from formrelay.web.bodies import read_body, read_json
from formrelay.web.request import RelayRequest


class Round(Struct):
    number: int
    full: bool
    started_at: str
    finished_at: str | None
    total: int | None
    new: int
    changed: int
    known: int
    refused: int
    deleted: int
    deleted_ids: list[str]
    complete: bool
    sees_all: bool
    error: str | None


class SourceProblem(Struct):
    place: str
    detail: str
    refused: bool


class Source(Struct):
    id: int
    form: int
    form_key: str
    type: str
    url: str
    every: int | None
    files: bool
    delete: bool
    language: str | None
    paused: bool
    state: SourceState
    created_at: str
    last_success_at: str | None
    last_error: str | None
    asked_round: int | None  # a full round with this number or a higher one answers the last request for one
    current_round: Round | None
    last_round: Round | None
    last_full_round: Round | None
    gone: int
    gone_ids: list[str]
    problems: list[SourceProblem]


def _round(counts: RoundCounts | None) -> Round | None:
    if counts is None:
        return None
    times = {"started_at": iso(counts.started_at), "finished_at": optional_iso(counts.finished_at)}
    return Round(**{name: times.get(name, getattr(counts, name)) for name in Round.__struct_fields__})  # type: ignore[arg-type]


def _problem(problem: Problem) -> SourceProblem:
    return SourceProblem(problem.place, problem.detail, problem.refused)


def _shown(shown: ShownSource) -> Source:
    source, settings, status = shown.source, shown.source.settings, shown.source.status
    return Source(
        id=source.id,
        form=source.form_id,
        form_key=source.form_key,
        type=settings.type,
        url=settings.url,
        every=settings.every,
        files=settings.files,
        delete=settings.delete,
        language=settings.language,
        paused=settings.paused,
        state=source.state,
        created_at=iso(source.created_at),
        last_success_at=optional_iso(status.last_success_at),
        last_error=source.last_error,
        asked_round=status.asked_round,
        current_round=_round(status.current_round),
        last_round=_round(status.last_round),
        last_full_round=_round(status.last_full_round),
        gone=shown.gone,
        gone_ids=shown.gone_ids,
        problems=[_problem(each) for each in shown.problems],
    )


@post("/sources")
async def add_source(request: RelayRequest) -> Source:
    """Check the credentials, publish the tool's form, and start the first round. `auth` is never shown."""
    return _shown(await request.relay.sources.add(request.caller, await read_json(request)))


@get("/sources")
async def list_sources(request: RelayRequest, limit: Limit = 100, after: After = None) -> Listing[Source]:
    """The sources, each with only its first problems."""
    return listing(await request.relay.sources.page(request.caller, Paging(limit, after)), _shown)


@get("/sources/{id:int}")
async def get_source(request: RelayRequest, id: Id) -> Source:
    """One source, with its rounds, the records that the tool no longer has, and what could not be taken."""
    return _shown(await request.relay.sources.get(request.caller, id))


@patch("/sources/{id:int}")
async def change_source(request: RelayRequest, id: Id) -> Source:
    """Change some fields, such as `auth` or `paused`. An address on another host needs `auth` again."""
    return _shown(await request.relay.sources.change(request.caller, id, await read_json(request)))


@post("/sources/{id:int}/pull", status_code=202)
async def pull_source(request: RelayRequest, id: Id) -> Source:
    """Start a full round. The body is optional: `delete` holds for this round only, and `changes` are made first."""
    body = await read_body(request, "answers_bytes")
    document = exact_json.decode(body, request.relay.settings.limits) if body.strip() else {}
    return _shown(await request.relay.sources.pull(request.caller, id, document))


@delete("/sources/{id:int}")
async def remove_source(request: RelayRequest, id: Id) -> None:
    """Stop pulling, and erase the credentials. The form and its submissions stay."""
    await request.relay.sources.remove(request.caller, id)


ROUTES: list[ControllerRouterHandler] = [
    add_source,
    list_sources,
    get_source,
    change_source,
    pull_source,
    remove_source,
]
