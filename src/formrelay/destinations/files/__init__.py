"""What the types that upload files share: FTP, SFTP and S3.

A type gives only a `Folder`, which is four operations on its server. A `Transfer` is what one attempt does there: a
`Drop` of one file for each event, or a change to a mirror. `file_type` chooses between them.
"""
