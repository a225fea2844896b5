"""Submissions in the console: the list, one submission with its history, and the editor."""

from formrelay.web.console.submissions import editing, listing, viewing

ROUTES = [*listing.ROUTES, *viewing.ROUTES, *editing.ROUTES]
