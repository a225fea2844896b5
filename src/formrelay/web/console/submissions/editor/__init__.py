"""The editor of answers, for an edit and for a new submission. Routes and saving do not belong here.

A *draft* is answers in their stored shape, which may still be incomplete (`drafts`). `controls` lays a draft out, and
`reading` turns what the browser posts back into exactly that draft, with the person's changes. Every button posts the
whole page and gets it back, so the server keeps nothing between requests. Only the questions whose answers differ from
the revision that the page was opened on go into the edit.
"""
