"""The installation's key, which lives outside the database, and all that is derived from it."""

import hashlib
import hmac
import os
import secrets
import tempfile
from pathlib import Path

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from formrelay.base.errors import SetupError

_KEY_BYTES = 32
_NONCE_BYTES = 12


class Keys:
    def __init__(self, master: bytes) -> None:
        self._cipher = AESGCM(_mac(master, b"secrets"))
        self._links = _mac(master, b"links")
        self._contents = hmac.new(_mac(master, b"contents"), digestmod="sha256")
        self.identity = _mac(master, b"identity").hex()  # tells keys apart and gives nothing away

    @classmethod
    def load(cls, path: Path) -> "Keys":
        try:
            master = bytes.fromhex(path.read_text("ascii"))
        except ValueError:
            master = b""
        if len(master) != _KEY_BYTES:
            raise SetupError(f"{path} is not a formrelay key: it should hold {2 * _KEY_BYTES} hexadecimal digits.")
        return cls(master)

    def encrypt(self, plain: bytes) -> bytes:
        nonce = secrets.token_bytes(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, plain, None)

    def decrypt(self, sealed: bytes) -> bytes:
        return self._cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)

    def sign_link(self, content: str) -> str:
        return _mac(self._links, content.encode()).hex()[:32]

    def fingerprint(self, content: bytes) -> bytes:
        """A keyed hash of answers. It outlives a deletion, and a plain hash of a few answers could be guessed."""
        keyed = self._contents.copy()  # which is quicker than setting the key up again
        keyed.update(content)
        return keyed.digest()


def create_key_file(path: Path) -> None:
    """Write a new key unless one is there. Of two processes that race, both end up with the winner's."""
    with tempfile.NamedTemporaryFile("w", dir=path.parent) as scratch:
        scratch.write(secrets.token_hex(_KEY_BYTES) + "\n")
        scratch.flush()
        os.fsync(scratch.fileno())
        try:
            path.hardlink_to(scratch.name)
        except FileExistsError:
            return
    sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    """Sync a folder to disk. A new file name survives a power cut only after this."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def digest(text: str) -> bytes:
    """The SHA-256 that the database holds in place of a random token, or of text that is too long to index."""
    return hashlib.sha256(text.encode()).digest()


def _mac(key: bytes, content: bytes) -> bytes:
    return hmac.digest(key, content, "sha256")
