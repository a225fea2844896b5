"""Console pages for submissions: the list, one submission with its history, and editing.

The modules here hold the routes. The editor's controls and drafts belong in `editor`, and searching and saving in
`app.submissions`.
"""

from formrelay.web.console.submissions import editing, listing, viewing

ROUTES = [*listing.ROUTES, *viewing.ROUTES, *editing.ROUTES]
