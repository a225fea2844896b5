"""The published schemas of a sender's payload. A version's files never change once it is released."""

from importlib.resources import files

from formrelay.base.errors import NotFound, quoted, suggestion

SCHEMA_NAMES = ("payload-v1.json", "payload-v1.xsd", "payload-v2.json", "payload-v2.xsd")


def read_schema(name: str) -> bytes:
    if name not in SCHEMA_NAMES:
        raise NotFound(f"There is no schema {quoted(name)}.{suggestion(name, SCHEMA_NAMES)}")
    return files(__name__).joinpath(name).read_bytes()
