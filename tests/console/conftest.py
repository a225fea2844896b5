import pytest
from argon2 import PasswordHasher, profiles

from formrelay.app.accounts import passwords
from tests.support.console import console, page

__all__ = ["console", "page"]


@pytest.fixture(autouse=True)
def cheap_passwords(monkeypatch):
    """Gives the product's own hasher, for the test of its strength."""
    real = passwords._hasher
    monkeypatch.setattr(passwords, "_hasher", PasswordHasher.from_parameters(profiles.CHEAPEST))
    return real
