"""Tells a workbook by its first bytes, and bounds it: an xlsx is a zip archive, which can unpack to a vast size."""

import io
import zipfile

from formrelay.base.errors import BadContent
from formrelay.base.limits import Limits

XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
ZIP_SIGNATURE = b"PK\x03\x04"


def check_unpacked_size(data: bytes, limits: Limits) -> None:
    """Refuse an archive that is damaged or unpacks to too much. What is no archive passes."""
    if not data.startswith(ZIP_SIGNATURE):
        return
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            # The declared sizes can be trusted, because zipfile reads no further than they say.
            size = sum(member.file_size for member in archive.infolist())
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise BadContent(f"The workbook is damaged or cut short ({error}). Save it again as .xlsx.") from None
    limits.check("unpacked_bytes", size, "The workbook, unpacked,")
