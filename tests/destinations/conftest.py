from tests.cli.conftest import cli
from tests.console.conftest import cheap_passwords, console, page

__all__ = ["cheap_passwords", "cli", "console", "page"]
