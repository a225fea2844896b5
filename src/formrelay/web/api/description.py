"""The OpenAPI description. Litestar derives all of it but the request bodies, which routes decode themselves."""

from importlib import resources
from importlib.metadata import version
from typing import Any

import msgspec
from litestar import Litestar, Router
from litestar.openapi import OpenAPIConfig
from litestar.openapi.spec import Components, SecurityScheme

from formrelay.web.problems import Problem
from formrelay.web.request import RelayRequest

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


def describe_api(routes: list[Router]) -> dict[str, Any]:
    bodies = msgspec.json.decode((resources.files(__package__) / "bodies.json").read_bytes())
    app = Litestar(routes, request_class=RelayRequest, openapi_config=_CONFIG, logging_config=None)
    document: dict[str, Any] = app.openapi_schema.to_schema()
    document["components"]["schemas"] |= bodies["schemas"] | msgspec.json.schema(Problem)["$defs"]
    for operations in document["paths"].values():
        for operation in operations.values():
            operation["responses"].pop("400", None)
            operation["responses"]["default"] = _FAILURE
            if body := bodies["operations"].get(operation["operationId"]):
                operation["requestBody"] = body
    return document
