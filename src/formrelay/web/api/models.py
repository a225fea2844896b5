"""API routes that load, read and remove data models."""

from litestar import delete, get, put
from litestar.params import FromQuery
from litestar.types import ControllerRouterHandler
from msgspec import Struct

from formrelay.base.clock import iso
from formrelay.store.engine.pages import Paging
from formrelay.store.queries.models import DataModel
from formrelay.web.api.listing import After, Limit, Listing, listing
from formrelay.web.bodies import read_parts
from formrelay.web.request import RelayRequest


class Model(Struct):
    id: int
    key: str
    rows: int
    columns: list[str]
    loaded_at: str
    id_column: str | None
    name_pattern: str | None


def _shown(model: DataModel) -> Model:
    return Model(
        model.id, model.key, model.rows, list(model.columns), iso(model.loaded_at), model.id_column, model.name_pattern
    )


@put("/models/{key:str}")
async def load_model(request: RelayRequest, confirm: FromQuery[bool] = False) -> Model:
    """Load a data model from CSV or xlsx, or replace its rows. Emptying one that a form uses needs `confirm`."""
    async with read_parts(request) as parts:
        given = (
            request.path_text("key"),
            parts.one("file"),
            parts.text("id"),
            parts.text("name"),
            parts.text("encoding"),
        )
        return _shown(
            await request.relay.models.load(request.caller, *given, confirm=parts.is_on("confirm") or confirm)
        )


@get("/models")
async def list_models(request: RelayRequest, limit: Limit = 100, after: After = None) -> Listing[Model]:
    """The data models."""
    return listing(await request.relay.models.page(request.caller, Paging(limit, after)), _shown)


@get("/models/{key:str}")
async def get_model(request: RelayRequest) -> Model:
    """One data model."""
    return _shown(await request.relay.models.get(request.caller, request.path_text("key")))


@delete("/models/{key:str}")
async def remove_model(request: RelayRequest) -> None:
    """Remove a data model that no form's newest version uses."""
    await request.relay.models.remove(request.caller, request.path_text("key"))


ROUTES: list[ControllerRouterHandler] = [load_model, list_models, get_model, remove_model]
