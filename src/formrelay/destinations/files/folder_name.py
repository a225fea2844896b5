"""The path of a submission's folder in a mirror."""

from formrelay.base.errors import BadContent
from formrelay.destinations.files.settings import FileMessage, FileSettings
from formrelay.destinations.templating import fill
from formrelay.payloads.folder import safe_name
from formrelay.payloads.templates import Template


def folder_template(settings: FileSettings) -> Template | None:
    return Template("folder", settings.folder, "path") if settings.folder else None


def check_folder(settings: FileSettings) -> None:
    if settings.folder and not settings.mirror:
        raise BadContent('folder: only a mirror has folders. Remove it, or turn on the setting "mirror".')
    if ".." in map(str.strip, (settings.folder or "").split("/")):
        raise BadContent('folder: it cannot leave the folder of the URL. Remove "..".')


def folder_name(message: FileMessage) -> str:
    """Only a slash in the template's own text starts a level, and a level with a value in it is never left out."""
    template = folder_template(message.settings)
    pieces = fill(template, message) if template else []
    marked = "".join(
        "\0" + piece.text.replace("/", "_").replace("\0", "_") if piece.is_value else piece.text for piece in pieces
    )
    levels = [safe_name(level.replace("\0", "")) for level in marked.split("/") if level.strip() not in ("", ".")]
    return f"{'/'.join(levels) or message.revision.form_id}-{message.revision.respondent_id}"
