"""The OpenAPI description. Litestar derives all of it but the request bodies, which routes decode themselves."""

from importlib import resources
from importlib.metadata import version
from typing import Any

import msgspec
from litestar import Litestar, Router
from litestar.openapi import OpenAPIConfig
from litestar.openapi.spec import Components, SecurityScheme

from formrelay.destinations import registry
from formrelay.destinations.documents import AUTH_FIELDS
from formrelay.destinations.objects import OBJECTS, outer_name
from formrelay.sources.registry import TOOLS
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
    _add_destination_fields(document["components"]["schemas"])
    document["components"]["schemas"]["SourceFields"] = _source_fields()
    for operations in document["paths"].values():
        for operation in operations.values():
            operation["responses"].pop("400", None)
            operation["responses"]["default"] = _FAILURE
            if body := bodies["operations"].get(operation["operationId"]):
                operation["requestBody"] = body
    return document


def _source_fields() -> dict[str, Any]:
    text, switch = {"type": "string"}, {"type": "boolean"}
    credentials = {each.name: text for tool in TOOLS.values() for each in tool.credentials}
    needs = "; ".join(f"{tool.name}: {', '.join(each.name for each in tool.credentials)}" for tool in TOOLS.values())
    return {
        "type": "object",
        "description": "A new source needs `type`, `url` and `auth`.",
        "properties": {
            "type": {"enum": list(TOOLS)},
            "url": text,
            "auth": {"type": "object", "properties": credentials, "description": f"By type. {needs}."},
            "every": {"type": ["integer", "null"], "default": 60},
            "form": text,
            "files": switch | {"default": True},
            "delete": switch,
            "language": {"type": ["string", "null"]},
            "paused": switch,
        },
    }


def _add_destination_fields(schemas: dict[str, Any]) -> None:
    """Describe the fields that the types of destination declare, in requests and in replies."""
    text = {"type": "string"}
    common = {"url": text, "kind": {"enum": list(registry.KINDS)}, "when": text}
    everywhere = [name for name, declared in registry.FIELDS.items() if len(declared) == len(registry.TYPES)]
    schemas["DestinationFields"] = {
        "type": "object",
        "properties": common | _declared_properties(in_request=True),
        "description": "A new destination needs only `url`. Null gives a field its default again.",
    }
    for name in ("Destination", "NewDestination"):
        schemas[name]["properties"] |= common | {"type": {"enum": list(registry.TYPES)}}
        schemas[name]["properties"] |= _declared_properties(in_request=False)
        schemas[name]["required"] += ["auth", *(each for each in everywhere if each not in AUTH_FIELDS)]
        schemas[name]["description"] = "The fields of a destination's own type. Each secret is shown as null."


def _declared_properties(*, in_request: bool) -> dict[str, Any]:
    properties = {}
    for name, declared in registry.FIELDS.items():
        # A header's value is null in a reply, and in a change that keeps it.
        kinds = {
            dict[str, str | None] if each.shape == "headers" else each.annotation: None for each in declared.values()
        }
        owners = ", ".join(each.name for each in declared)
        can_be_null = in_request or any(each.hidden and each.shape != "headers" for each in declared.values())
        choices = [msgspec.json.schema(kind | None if can_be_null else kind) for kind in kinds]
        properties[name] = (choices[0] if len(choices) == 1 else {"anyOf": choices}) | {
            "description": f"{registry.any_field(name).setting.help} For the types: {owners}.",
        }
    for name, members in OBJECTS.items():
        inner = {member: properties.pop(field) for member, field in members.items()}
        properties[name] = {"type": ["object", "null"], "properties": inner}
    auth = {name: properties.pop(name) for name in dict.fromkeys(map(outer_name, AUTH_FIELDS))}
    return properties | {"auth": {"type": ["object", "null"], "properties": auth}}
