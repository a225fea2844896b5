"""Sources: forms in other tools, which the server keeps in step.

`interface` says what a tool provides, `registry` finds the modules in `tools`, `client` carries their requests, and
`scheduler` says when a round runs and on which node. What a round does with forms and records is in `app.sources`.
No code outside `tools` asks which tool a source has.
"""
