"""The settings of the types that upload files."""

from typing import Annotated, Any

from formrelay.destinations.interface import Message
from formrelay.destinations.settings import PayloadSettings, Setting

FILES = "Files"


class FileSettings(PayloadSettings, frozen=True, kw_only=True):
    mirror: Annotated[
        bool,
        Setting(
            "Keep a mirror",
            "Keep a folder with each submission's current answers and files, in place of one file for each event.",
        ),
    ] = False
    folder: Annotated[
        str | None,
        Setting(
            "Name of each folder",
            "A template for the name of a submission's folder, such as {{ answers.village }}/{{ answers.household }}. "
            "The submission's number follows it.",
            unit="template",
            if_blank="The form's number",
            is_template=True,
        ),
    ] = None
    attach_files: Annotated[
        bool,
        Setting(
            "Attach files (a mirror always does)", "Upload the submission's files too. A mirror always does.", FILES
        ),
    ] = False


class RenamingSettings(FileSettings, frozen=True, kw_only=True):
    """For a protocol that shows a file before it is whole."""

    rename: Annotated[
        bool,
        Setting(
            "Rename after uploading",
            "Upload under a hidden name, then rename. Turn it off for an account that may only upload.",
            FILES,
            in_copy=False,
        ),
    ] = True


FileMessage = Message[Any, Any]
"""A message whose settings are `FileSettings`."""
