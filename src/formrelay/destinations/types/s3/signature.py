"""AWS Signature Version 4, for S3 requests that have no query.

The S3 libraries add the server's own AWS_* variables, such as its session token, to the requests that they sign.
"""

import hashlib
import hmac
from datetime import UTC, datetime
from urllib.parse import urlsplit


def signed_headers(method: str, url: str, digest: str, region: str, access_key: str, secret: str) -> dict[str, str]:
    """`url` is spelled as it is sent. `digest` is the body's SHA-256, which the server checks."""
    parts, moment = urlsplit(url), f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}"
    headers = {"host": parts.netloc, "x-amz-content-sha256": digest, "x-amz-date": moment}
    names, scope = ";".join(headers), (moment[:8], region, "s3", "aws4_request")
    lines = "".join(f"{name}:{value}\n" for name, value in headers.items())
    request = "\n".join((method, parts.path, "", lines, names, digest))
    text = "\n".join(("AWS4-HMAC-SHA256", moment, "/".join(scope), hashlib.sha256(request.encode()).hexdigest()))
    key = f"AWS4{secret}".encode()
    for step in (*scope, text):
        key = hmac.digest(key, step.encode(), "sha256")
    credential = "/".join((access_key, *scope))
    return headers | {
        "authorization": f"AWS4-HMAC-SHA256 Credential={credential}, SignedHeaders={names}, Signature={key.hex()}"
    }
