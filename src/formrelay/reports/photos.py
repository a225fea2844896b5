"""Prepares a respondent's photo for a PDF."""

from io import BytesIO

from PIL import Image, ImageOps

_FORMATS = ("JPEG", "PNG", "GIF", "WEBP")
_LONGEST_SIDE = 1200  # over 300 dots an inch as printed
_MAX_PIXELS = 40_000_000  # as decoded, which bounds the memory that one small file can ask for


def printable(content: bytes) -> tuple[bytes, tuple[int, int]] | None:
    """A small, upright JPEG without the camera's metadata, and its size in pixels. None if it cannot be read."""
    try:
        with Image.open(BytesIO(content), formats=_FORMATS) as opened:
            opened.draft("RGB", (_LONGEST_SIDE, _LONGEST_SIDE))
            if opened.width * opened.height > _MAX_PIXELS:
                return None
            picture = ImageOps.exif_transpose(opened)
        if picture.mode == "I;16":  # converting would clip all but the darkest greys to white
            picture = picture.point(lambda level: level / 256)
        picture = picture.convert("RGBA")
        picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    except Exception:  # Pillow's decoders have no common error type, and no picture may cost the report
        return None
    paper = Image.new("RGB", picture.size, "white")
    paper.paste(picture, mask=picture)
    jpeg = BytesIO()
    paper.save(jpeg, "JPEG", quality=85)
    return jpeg.getvalue(), paper.size
