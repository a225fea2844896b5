"""When forms and tokens last received a submission, and how often each form expects one."""

from msgspec import Struct
from sqlalchemy import ColumnElement, ScalarSelect, select

from formrelay.store.engine.transaction import Statement, Transaction, by, updating
from formrelay.store.schema import forms, submissions, tokens


class Expectation(Struct, frozen=True):
    form_id: int
    owner_id: int
    form_name: str
    expect_every: int | None  # seconds
    expected_since: int | None
    alerted_since: int | None  # the `quiet_since` of the last alert
    last_received_at: int | None

    @property
    def quiet_since(self) -> int:
        return max(self.last_received_at or 0, self.expected_since or 0)

    def is_silent(self, now: int) -> bool:
        return self.expect_every is not None and now - self.quiet_since >= self.expect_every * 1000


def _last_received(*conditions: ColumnElement[bool]) -> ScalarSelect[int]:
    """Read from the newest submission, so that accepting one writes to no further row."""
    newest_first = submissions.c.respondent_id.desc()
    return select(submissions.c.received_at).where(*conditions).order_by(newest_first).limit(1).scalar_subquery()


_FORMS = select(
    *forms.c["id", "owner_id", "name", "expect_every", "expected_since", "silence_alerted_since"],
    _last_received(submissions.c.form_id == forms.c.id),
)
_EXPECTING = _FORMS.where(forms.c.expect_every.is_not(None))
_OF_FORM = Statement(_FORMS.where(*by(forms, "id")))
_OF_OWNER = Statement(_EXPECTING.where(*by(forms, "owner_id")).order_by(forms.c.id))
_OF_EVERYONE = Statement(_EXPECTING)
_OF_TOKEN = Statement(select(_last_received(submissions.c.token_id == tokens.c.id)).where(*by(tokens, "id")))
_EXPECT = Statement(updating(forms, "expect_every", "expected_since").where(*by(forms, "id")))
_MARK_ALERTED = Statement(updating(forms, "silence_alerted_since").where(*by(forms, "id")))


def of_form(tx: Transaction, form_id: int) -> Expectation | None:
    return tx.row(Expectation, _OF_FORM, id=form_id)


def of_owner(tx: Transaction, owner_id: int) -> list[Expectation]:
    return tx.rows(Expectation, _OF_OWNER, owner_id=owner_id)


def of_everyone(tx: Transaction) -> list[Expectation]:
    return tx.rows(Expectation, _OF_EVERYONE)


def last_received_through(tx: Transaction, token_id: int) -> int | None:
    moment: int | None = tx.value(_OF_TOKEN, id=token_id)
    return moment


def expect(tx: Transaction, form_id: int, seconds: int | None, now: int) -> None:
    tx.run(_EXPECT, id=form_id, expect_every=seconds, expected_since=now)


def mark_alerted(tx: Transaction, expectation: Expectation) -> None:
    tx.run(_MARK_ALERTED, id=expectation.form_id, silence_alerted_since=expectation.quiet_since)
