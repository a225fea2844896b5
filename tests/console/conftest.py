import pytest
from argon2 import PasswordHasher, profiles

from formrelay.app.accounts import sessions
from tests.support.console import console, page

__all__ = ["console", "page"]


@pytest.fixture(autouse=True)
def cheap_passwords(monkeypatch):
    """Gives the product's own hasher, for the test of its strength."""
    real = sessions._hasher
    monkeypatch.setattr(sessions, "_hasher", PasswordHasher.from_parameters(profiles.CHEAPEST))
    return real
