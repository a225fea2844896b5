"""The caller of an operation, and the look-ups that find only what that caller may reach."""

import re
from typing import get_args

from msgspec import Struct

from formrelay.base.errors import Forbidden, NotFound, quoted, suggestion
from formrelay.store.engine.database import Database
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import deliveries, destinations, forms, members, queues, submissions
from formrelay.store.queries.deliveries import ListedDelivery
from formrelay.store.queries.destinations import Destination
from formrelay.store.queries.forms import StoredForm
from formrelay.store.queries.members import Role
from formrelay.store.queries.queues import Queue
from formrelay.store.queries.submissions import StoredSubmission
from formrelay.store.queries.tokens import Scope

_NUMBER = re.compile(r"[0-9]{1,18}")
ROLES: tuple[Role, ...] = get_args(Role)
"""Each role may do all that those before it may."""


class Caller(Struct, frozen=True):
    owner_id: int
    scope: Scope = "admin"
    form_id: int | None = None  # the one form that its token is tied to
    token_id: int | None = None
    token_name: str | None = None
    role: Role = "admin"
    member_id: int | None = None  # who is signed in, or made the token. None when the server acts by itself
    email: str | None = None  # of that member
    source_id: int | None = None  # if the server acts for a source
    settings_version: int | None = None  # of its account, when its token was looked up

    def has_role(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)

    def check_role(self, role: Role) -> None:
        if not self.has_role(role):
            needed = " or ".join(ROLES[ROLES.index(role) :])
            raise Forbidden(f"This needs the role {needed}, but yours is {self.role}. Ask an admin of this account.")

    def check_form(self, form_id: int | None) -> None:
        if self.form_id is not None and self.form_id != form_id:
            raise Forbidden(f"This token is tied to form {self.form_id}, and reaches nothing else.")

    def check_all_forms(self) -> None:
        """Refuse a token that is tied to one form, for what all forms share: queues, alerts, data models and tokens."""
        self.check_form(None)


def check_still_admin(tx: Transaction, caller: Caller) -> None:
    """For a change that gives or takes access, so that a request under way cannot undo its sender's removal."""
    member = members.get(tx, caller.owner_id, caller.member_id or 0)
    if member is None or member.role != "admin":
        raise Forbidden("You are no longer an admin of this account.")


def find_form(tx: Transaction, caller: Caller, name: str) -> StoredForm:
    """Find one of the caller's forms by `name`, which is a SurveyID or a key."""
    by_number = _NUMBER.fullmatch(name)
    form = forms.get(tx, caller.owner_id, int(name)) if by_number else forms.by_key(tx, caller.owner_id, name)
    if form is None:
        may_list = caller.form_id is None and caller.scope == "admin" and not by_number
        keys = [each.key for each in forms.of_owner(tx, caller.owner_id)] if may_list else []
        raise NotFound(f"There is no form {quoted(name)}.{suggestion(name, keys)}")
    caller.check_form(form.id)
    return form


async def look_up_form(database: Database, caller: Caller, name: str) -> StoredForm:
    """`find_form` for frequent requests. It finds the form as it was when the caller's token was checked, or later."""
    key = caller.owner_id, caller.settings_version, name
    if (form := database.named_forms.get(key)) is None:
        form = await database.read(lambda tx: find_form(tx, caller, name))
        if caller.settings_version is not None:
            database.named_forms.put(key, form, len(name) + len(form.key) + len(form.name))
    caller.check_form(form.id)
    return form


def find_submission(tx: Transaction, caller: Caller, submission_id: str) -> StoredSubmission:
    submission = submissions.by_id(tx, caller.owner_id, submission_id)
    if submission is None or submission.deleted:
        raise NotFound(f"There is no submission {quoted(submission_id)}.")
    caller.check_form(submission.form_id)
    return submission


def find_destination(tx: Transaction, caller: Caller, destination_id: int) -> Destination:
    destination = destinations.get(tx, destination_id)
    if destination is None or destination.owner_id != caller.owner_id:
        raise NotFound(f"There is no destination {destination_id}.")
    caller.check_form(destination.form_id)
    return destination


def find_queue(tx: Transaction, caller: Caller, queue_id: int) -> Queue:
    queue = queues.get(tx, queue_id)
    if queue is None or queue.owner_id != caller.owner_id:
        raise NotFound(f"There is no queue {queue_id}.")
    caller.check_all_forms()
    return queue


def find_delivery(tx: Transaction, caller: Caller, delivery_id: str) -> ListedDelivery:
    delivery = deliveries.by_id(tx, caller.owner_id, delivery_id)
    if delivery is None:
        raise NotFound(f"There is no delivery {quoted(delivery_id)}.")
    caller.check_form(delivery.form_id)
    return delivery
