"""Addresses of members, and the links at which they set a password."""

import logging
import re
import secrets

from formrelay.base.clock import DAY
from formrelay.base.errors import BadContent, quoted
from formrelay.base.settings import Settings
from formrelay.destinations.interface import LimitReached, Resources
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import installation, sign_ins
from formrelay.store.queries.members import Member

log = logging.getLogger(__name__)

LINK_LIFETIME = 7 * DAY
_EMAIL = re.compile(r"[^\s@<>()\[\],;:\"\\\x00-\x1f]{1,64}@[^\s@<>(),;:\"\\\x00-\x1f]{1,255}")
_MAIL_SECONDS = 15


def normal_email(email: str) -> str:
    return email.strip().lower()


def read_email(text: str) -> str:
    if not _EMAIL.fullmatch(email := normal_email(text)):
        raise BadContent(f"{quoted(email)} is not an email address. Write it like name@example.org.")
    return email


def new_link(tx: Transaction, member: Member, now: int, made_by: int | None = None) -> str:
    """Make a link at which a member sets a password, once. Their earlier links to this account stop working."""
    secret = secrets.token_urlsafe(32)
    sign_ins.remove_links(tx, member.id)
    sign_ins.add(tx, member.id, "link", secret, now + LINK_LIFETIME, made_by)
    public_url = installation.get(tx, "public_url") or f"http://{Settings.host}:{Settings.port}"
    return f"{public_url}/welcome/{secret}"


async def email_link(resources: Resources, member: Member, link: str) -> bool:
    """Returns whether the mail server took it. There is one try: the link is not stored, and the admin has it too."""
    if resources.mail is None or isinstance(await resources.email_limit.take(member.owner_id), LimitReached):
        return False
    subject = f"[formrelay] Sign in to the account of {member.account}"
    message = resources.mail.new_message(f"link-{secrets.token_hex(8)}", [member.email], subject, resources.clock.now())
    message.set_content(
        f"You are a member of the formrelay account of {member.account}, with the role {member.role}.\n\n"
        f"Choose your password for it here. The link works once, for {LINK_LIFETIME // DAY} days:\n{link}\n\n"
        "If you did not expect this email, you can ignore it."
    )
    handover = await resources.mail.send(message.as_bytes(), [member.email], _MAIL_SECONDS)
    if handover.end != "taken":
        log.warning("The sign-in link of member %s could not be emailed: %s", member.id, handover.outcome.error)
    return handover.end == "taken"
