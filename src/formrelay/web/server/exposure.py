"""Checks, before anything listens, that the settings expose no plain HTTP beyond loopback."""

import logging
import re
import ssl

from yarl import URL

from formrelay.base.errors import SetupError, quoted
from formrelay.base.settings import Settings
from formrelay.net.addresses import is_loopback

log = logging.getLogger(__name__)

_EXAMPLE = "https://forms.example.org"


def checked_public_url(settings: Settings) -> str | None:
    """The origin given as --public-url, or None if there is none and the listening address is used."""
    url = _read_url(settings.public_url) if settings.public_url else None
    on_loopback = is_loopback(settings.host)
    if url is None and not on_loopback:
        raise SetupError(
            f"Listening on {settings.host or 'every address'} needs --public-url, the https address at which others "
            f"reach this server, such as {_EXAMPLE}. Plain HTTP is for loopback only."
        )
    wants_https = url.scheme == "https" if url else bool(settings.tls_cert)
    if url and not wants_https and not is_loopback(url.host or ""):
        raise SetupError(
            f"--public-url must be https unless its host is loopback, or tokens and answers would be sent unencrypted. "
            f"Use {url.with_scheme('https')}, with --tls-cert and --tls-key or behind a --trusted-proxy."
        )
    if settings.tls_cert and not wants_https:
        raise SetupError("With --tls-cert this server speaks HTTPS, so --public-url must begin with https://.")
    if settings.http_port is not None and not wants_https:
        raise SetupError("--http-port only redirects to HTTPS, which is not set up. To choose the port, use --port.")
    if wants_https and not (settings.tls_cert or settings.trusted_proxy):
        advice = (
            "--public-url is https, but nothing serves HTTPS. Give --tls-cert and --tls-key, "
            "or name the proxy that does with --trusted-proxy."
        )
        if not on_loopback:
            raise SetupError(advice)
        log.warning("%s Until then, requests that a proxy forwards count as plain HTTP.", advice)
    return str(url.origin()) if url else None


def _read_url(text: str) -> URL:
    try:
        url = URL(text.strip())
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not re.fullmatch(r"[\w.:-]+", url.raw_host or ""):
        raise SetupError(f"--public-url {quoted(text)} is not a web address. Write it like {_EXAMPLE}.")
    if url.user or url.password or url.path.strip("/") or url.query_string or url.fragment:
        raise SetupError(f"--public-url takes a scheme, a host and a port, and nothing more. Use {url.origin()}.")
    return url


def tls_context(settings: Settings) -> ssl.SSLContext | None:
    if settings.tls_cert is None:
        if settings.tls_key:
            raise SetupError("--tls-key needs --tls-cert, the certificate that it belongs to.")
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.options |= ssl.OP_NO_RENEGOTIATION
    try:
        for path in filter(None, (settings.tls_cert, settings.tls_key)):
            path.open("rb").close()  # OpenSSL would not say which of the two it cannot read
        context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")  # or OpenSSL prompts for one
    except ssl.SSLError as error:
        if error.reason == "KEY_VALUES_MISMATCH":
            raise SetupError(f"--tls-key is not the key of the certificate {settings.tls_cert}.") from None
        raise SetupError(
            f"Cannot serve HTTPS with {settings.tls_cert}. --tls-cert must be a certificate chain and --tls-key "
            "its private key, both in PEM, and the key without a passphrase."
        ) from None
    except OSError as error:
        raise SetupError(f"Cannot read {error.filename}: {error.strerror}. Check --tls-cert and --tls-key.") from None
    return context
