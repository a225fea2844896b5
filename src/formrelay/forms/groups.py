"""The groups that arrange a form's questions under headings."""

from formrelay.forms.model import Form, Group, Question

NO_LABEL = "NO_LABEL"  # what the Community Health Toolkit writes for a label that is not shown


def add_group(groups: list[Group], text: str, parent: int | None) -> int | None:
    """Add a group, and give the `Question.group` of what is in it. One that shows no heading adds nothing."""
    if text.strip() in ("", NO_LABEL):
        return parent
    groups.append(Group(text, parent))
    return len(groups) - 1


def headings(form: Form, level: Form | Question, question: Question) -> list[str]:
    """The headings over a question in its form or repeat, the outermost first."""
    if form.groups is None:  # the names in an ODK path are all that such a version knows of its groups
        around = f"{level.path}/" if isinstance(level, Question) else ""
        return (question.path or "").removeprefix(around).split("/")[:-1] if form.source in ("xform", "kobo") else []
    texts, position = [], question.group
    while position is not None:
        texts.append(form.groups[position].text)
        position = form.groups[position].parent
    return texts[::-1]
