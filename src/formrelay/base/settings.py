"""What an operator can set. Each field is a flag of `formrelay serve` and a `FORMRELAY_*` variable."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from formrelay.base.limits import Limits

_T = TypeVar("_T")


def _setting(default: _T, description: str, *, secret: bool = False) -> _T:
    return field(default=default, metadata={"help": description}, repr=not secret)


@dataclass(frozen=True)
class StorageSettings:
    """Where an installation keeps its data. Every command that works on that data takes these."""

    data_dir: Path = _setting(Path("formrelay-data"), "The folder for the SQLite database, the files and the key.")
    database: str | None = _setting(None, "A postgresql:// URL, to use in place of SQLite.", secret=True)
    files: str | None = _setting(
        None, "A shared folder or an s3:// URL for uploaded files. Default: in the data folder."
    )
    key_file: Path | None = _setting(None, "The key that encrypts secrets. Default: in the data folder.")


@dataclass(frozen=True)
class Settings:
    storage: StorageSettings = field(default_factory=StorageSettings)
    limits: Limits = field(default_factory=Limits)
    host: str = _setting("127.0.0.1", "The address to listen on.")
    port: int = _setting(8000, "The port to listen on; 0 picks a free one.")
    public_url: str | None = _setting(None, "How others reach this server. Default: the listening address.")
    allow: tuple[str, ...] = _setting((), "HOST[:PORT] or CIDR[:PORT] that deliveries may go to, beyond public ones.")
    ca_file: Path | None = _setting(None, "More certificate authorities to trust when delivering (PEM).")
    tls_cert: Path | None = _setting(None, "The certificate chain for serving HTTPS (PEM).")
    tls_key: Path | None = _setting(None, "The key of that certificate (PEM).")
    http_port: int | None = _setting(None, "A plain HTTP port that points to HTTPS. Default: 80 when TLS is on 443.")
    trusted_proxy: tuple[str, ...] = _setting((), "An address or CIDR whose X-Forwarded-* headers are believed.")
    client_timeout: int = _setting(30, "Seconds for a client to begin a request. A body may stall four times as long.")
    smtp_url: str | None = _setting(None, "smtp:// or smtps://[USER:PASSWORD@]HOST[:PORT], for email.", secret=True)
    mail_from: str | None = _setting(None, "The sender of all email. Default: formrelay@ the public host.")
    emails_per_hour: int = _setting(200, "How many emails one account's destinations may send in an hour.")
    metrics_token: str | None = _setting(None, "The bearer token that opens /metrics.", secret=True)
    font_dir: tuple[Path, ...] = _setting((), "A folder with more fonts for PDF reports.")
    retention_days: int = _setting(30, "How long delivered and discarded deliveries are kept.")
    disk_reserve_bytes: int = _setting(
        1024**3, "Free disk space that is kept for delivering and deleting; at most a twentieth of the disk."
    )
    attempts_per_owner: int = _setting(4000, "How many attempts one owner may have under way.")
    log_format: str = _setting("text", "text or json.")
