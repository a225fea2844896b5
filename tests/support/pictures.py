"""Small pictures, and the answers that name them."""

from io import BytesIO

from PIL import Image


def picture(kind="JPEG", mode="RGB", size=(60, 40), **options):
    content = BytesIO()
    Image.new(mode, size).save(content, kind, **options)
    return content.getvalue()


def stored(name, content_type="image/jpeg"):
    """A stored file whose id is its name."""
    return {"name": name, "type": content_type, "size": 1500, "id": name}
