"""The OpenAPI description. Litestar derives all of it but the request bodies, which routes decode themselves."""

from collections.abc import Mapping
from functools import cache
from importlib import resources
from importlib.metadata import version
from typing import Any

import msgspec
from litestar import Litestar
from litestar._openapi.plugin import OpenAPIPlugin
from litestar.openapi import OpenAPIConfig
from litestar.openapi.spec import Components, SecurityScheme

from formrelay.web.problems import Problem

_CONFIG = OpenAPIConfig(
    title="formrelay",
    version=version("formrelay"),
    description="Takes form and survey responses in, and delivers each to the systems that should get it.",
    use_handler_docstrings=True,
    operation_id_creator=lambda route, method, path: route.handler_name,
    components=Components(
        security_schemes={
            "bearer": SecurityScheme("http", scheme="bearer"),
            "basic": SecurityScheme("http", scheme="basic", description="Any user name, and a token as the password."),
        }
    ),
)
_FAILURE = {
    "description": "Problem details, whose `detail` names the cause and the place.",
    "content": {"application/problem+json": {"schema": {"$ref": "#/components/schemas/Problem"}}},
}


@cache
def _bodies() -> Mapping[str, Any]:
    """The request bodies by operation, and the schemas that they refer to."""
    return msgspec.json.decode((resources.files(__package__) / "bodies.json").read_bytes(), type=dict[str, Any])


def describe_api(app: Litestar) -> dict[str, Any]:
    app.openapi_config = _CONFIG
    document: dict[str, Any] = OpenAPIPlugin(app).provide_openapi().to_schema()
    document["components"]["schemas"] |= _bodies()["schemas"] | msgspec.json.schema(Problem)["$defs"]
    for operations in document["paths"].values():
        for operation in operations.values():
            operation["responses"].pop("400", None)
            operation["responses"]["default"] = _FAILURE
            if body := _bodies()["operations"].get(operation["operationId"]):
                operation["requestBody"] = body
    return document
