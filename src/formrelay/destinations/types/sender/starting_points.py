"""Senders to begin from. Each fits every form, so it names no question. docs/templates.md has a recipe for each."""

from formrelay.destinations.interface import StartingPoint

_SLACK = """\
{"text": "*{{ form.name | slack }}*: {{ (submission.label or 'submission ' ~ submission.number) | slack }}\
\\n<{{ submission.report }}|Open the report>"}
"""

# A TextRun is not read as Markdown, as a TextBlock is, so an answer cannot become a link.
_TEAMS = """\
{"type": "message", "attachments": [{
  "contentType": "application/vnd.microsoft.card.adaptive",
  "content": {
    "type": "AdaptiveCard", "version": "1.2",
    "body": [{"type": "RichTextBlock", "inlines": [
      {"type": "TextRun", "weight": "Bolder", "text": "{{ form.name }}: "},
      {"type": "TextRun", "text": "{{ submission.label or 'submission ' ~ submission.number }}"}
    ]}],
    "actions": [{"type": "Action.OpenUrl", "title": "Open the report", "url": "{{ submission.report }}"}]
  }
}]}
"""

# A DHIS2 id is a letter and ten letters or digits. With our own, a repeated request updates the same event.
_DHIS2_ID = """"event": "F{{ '%010d' | format(submission.number) }}\""""
_DHIS2 = """\
{"events": [{
  EVENT,
  "program": "PROGRAM_ID",
  "programStage": "STAGE_ID",
  "orgUnit": "ORG_UNIT_ID",
  "occurredAt": "{{ submission.at | date }}",
  "dataValues": [
    {"dataElement": "ELEMENT_ID", "value": {{ submission.label | string }}}
  ]
}]}
""".replace("EVENT", _DHIS2_ID)

_SALESFORCE = """\
{"Name": "{{ (submission.label or 'Submission ' ~ submission.number) | truncate(80, leeway=0) }}"}
"""

_POSTGREST = """\
{"id": "{{ submission.id }}",
 "submitted_at": "{{ submission.at }}",
 "answers": {{ answers }}}
"""

STARTING_POINTS = (
    StartingPoint(
        "slack",
        "Slack",
        "chat",
        {"url": "https://hooks.slack.com/services/…", "body": _SLACK, "events": ["created"], "rate": 1},
        "In Slack, add an incoming webhook to a channel, and paste its address.",
    ),
    StartingPoint(
        "teams",
        "Microsoft Teams",
        "chat",
        {"url": "https://example.logic.azure.com/workflows/…", "body": _TEAMS, "events": ["created"], "rate": 1},
        "In the channel's Workflows, add one that posts when a webhook request is received, and paste its address.",
    ),
    StartingPoint(
        "dhis2",
        "DHIS2 event",
        "api",
        {
            "url": "https://dhis2.example.org/api/tracker?async=false",
            "body": _DHIS2,
            "on_deleted": {"url": "?async=false&importStrategy=DELETE", "body": '{"events": [{' + _DHIS2_ID + "}]}"},
        },
        "Put in your server's name, replace the four ids in capitals, and add a username and password under Sign-in.",
    ),
    StartingPoint(
        "salesforce",
        "Salesforce upsert",
        "api",
        {
            "url": "https://example.my.salesforce.com/services/data/v62.0/sobjects/Visit__c/Submission_Id__c/"
            "{{ submission.id }}",
            "method": "PATCH",
            "body": _SALESFORCE,
            "on_deleted": {"method": "DELETE"},
        },
        "Put in your domain, your object and its External ID field. Under Sign-in choose OAuth2: the token address is "
        "your domain with /services/oauth2/token.",
    ),
    StartingPoint(
        "postgrest",
        "PostgREST upsert",
        "api",
        {
            "url": "https://api.example.org/submissions?id=eq.{{ submission.id }}",
            "method": "PUT",
            "body": _POSTGREST,
            "on_deleted": {"method": "DELETE"},
        },
        "Put in your server and table, name every column in the template, and add a bearer token under Sign-in.",
    ),
)
