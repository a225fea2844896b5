"""Hashing and checking passwords.

The passwords that one address has in several accounts share a salt. One hash then checks them all, so the time of a
sign-in does not tell in how many accounts an address is.
"""

import asyncio
import base64
import hmac
import unicodedata
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from argon2 import PasswordHasher, extract_parameters

from formrelay.base.errors import BadContent

SHORTEST_PASSWORD = 10

_hasher = PasswordHasher()
# One hash at a time, since each takes 64 MiB, and on a thread of its own, since strangers can ask for them.
_hashing = ThreadPoolExecutor(1, "formrelay-passwords")


async def new_hash(password: str, in_other_account: str | None) -> str:
    if len(password) < SHORTEST_PASSWORD:
        raise BadContent(f"A password needs at least {SHORTEST_PASSWORD} characters. A few words in a row work well.")
    return await asyncio.get_running_loop().run_in_executor(_hashing, _hash, password, in_other_account)


async def matching(hashes: Mapping[int, str], password: str) -> list[int]:
    """The keys of the hashes that are of this password."""
    return await asyncio.get_running_loop().run_in_executor(_hashing, _matching, hashes, password)


def _matching(hashes: Mapping[int, str], password: str) -> list[int]:
    one_of_each_salt = {hashed.rpartition("$")[0]: hashed for hashed in hashes.values()}
    # With no hash, one is made all the same, so that the time does not tell which addresses exist.
    made = [_hash(password, like) for like in one_of_each_salt.values()] or [_hash(password, None)]
    return [key for key, hashed in hashes.items() if any(hmac.compare_digest(hashed, each) for each in made)]


def _hash(password: str, like: str | None) -> str:
    """Hash a password, with the salt and the costs of the hash `like` if there is one."""
    as_typed_anywhere = unicodedata.normalize("NFKC", password)
    if like is None:
        return _hasher.hash(as_typed_anywhere)
    salt = base64.b64decode(like.split("$")[-2] + "==")
    return PasswordHasher.from_parameters(extract_parameters(like)).hash(as_typed_anywhere, salt=salt)
