"""Everything that is served over HTTP. Routes only translate between HTTP and `app`, where the rules belong.

`server` handles connections, and `application` joins the routes of `api`, `console`, `openrosa`, `links` and `metrics`.
Those share `request`, `bodies`, `instances`, `downloads` and `problems`. Outgoing requests belong in `net` and
`destinations`.
"""
