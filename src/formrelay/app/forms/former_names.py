"""Recognises answers from a page or a program that has not learnt of a rename."""

from typing import Any

from formrelay.forms.renames import uses_former_name
from formrelay.store.engine.transaction import Transaction
from formrelay.store.queries import forms
from formrelay.store.queries.forms import StoredForm


def version_answered(tx: Transaction, form: StoredForm, answers: Any) -> int:
    """The version for answers in JSON that name none: the newest, or the last before a rename that they do not know."""
    version = form.version
    while version > 1 and uses_former_name(forms.definition(tx, form.id, version), answers):
        version -= 1
    return version
