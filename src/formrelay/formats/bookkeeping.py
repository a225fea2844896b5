"""What ODK and Kobo write into a record for their own use. None of it is an answer."""

import re

_PATHS = re.compile(r"(meta|formhub)/.*|.*/meta/(entity(/.*)?|instanceID)|__version__|_version_(_[0-9]+)?")


def is_bookkeeping(path: str) -> bool:
    return _PATHS.fullmatch(path) is not None
