"""Where the content of uploaded files is kept: a folder or an S3 bucket, and scratch space during a request.

The rows that say which submission or form uses a file belong in `store.queries.files`.
"""
