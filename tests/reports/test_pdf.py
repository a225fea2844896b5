import shutil
import subprocess
from io import BytesIO
from pathlib import Path

import pytest
import typst
from hypothesis import given, settings
from PIL import ExifTags, Image

from formrelay.payloads.made_up import made_up_revision
from formrelay.reports.pdf import report_pdf
from formrelay.reports.photos import printable
from tests.support.example import make_form
from tests.support.generated import revisions
from tests.support.payloads import example
from tests.support.pictures import picture, stored

pytestmark = pytest.mark.skipif(not shutil.which("pdftotext"), reason="Poppler's tools are not installed")

NOTICE = "No font on the server"
SCRIPTS = {"Arabic": "مخزن مغلق", "Devanagari": "क्षत्रिय", "Ethiopic": "ሰላም ለዓለም", "CJK SC": "屋顶漏水"}


def no_file(file_id):
    raise FileNotFoundError(file_id)


def poppler(pdf, *command):
    return subprocess.run(command, input=pdf, capture_output=True, check=True).stdout.decode()


def text_of(pdf):
    return " ".join(poppler(pdf, "pdftotext", "-layout", "-", "-").split())


def with_notes(notes, font_dirs=()):
    return report_pdf(example(answers={"notes": notes}), no_file, font_dirs)


def noto(script):
    paths = [font.path for font in typst.Fonts().fonts() if font.family == f"Noto Sans {script}"]
    return Path(paths[0]) if paths else pytest.skip(f"Noto Sans {script} is not installed")


def test_the_example_reads_in_order():
    text = text_of(report_pdf(example(), no_file))
    shown = ["Site inspection", "2 Mar 2026", "Inspector Zoë & <Co>", "Kitchen 12 Tiles Yes", "2 of 2 Where? Door"]
    assert sorted(shown, key=text.index) == shown


def test_markup_stays_text():
    markup = '#panic("x") *b* $y$ <l> @r ] // c \\u{41} -- it\'s'
    assert markup in text_of(with_notes(markup))


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_script_is_set_in_its_noto_font(script):
    noto(script)
    pdf = with_notes(SCRIPTS[script])
    assert NOTICE not in text_of(pdf)
    assert f"NotoSans{script.split()[0]}" in poppler(pdf, "pdffonts", "-")


def test_without_system_fonts_the_report_says_what_is_missing_and_a_font_folder_mends_it(tmp_path, monkeypatch):
    empty, folder = tmp_path / "empty", tmp_path / "fonts"
    empty.mkdir()
    folder.mkdir()
    shutil.copy(noto("Ethiopic"), folder)
    (tmp_path / "fonts.conf").write_text(f"<fontconfig><dir>{empty}</dir></fontconfig>")
    monkeypatch.setenv("FONTCONFIG_FILE", str(tmp_path / "fonts.conf"))
    without = text_of(with_notes("ሰላ", [empty]))
    assert all(text in without for text in (NOTICE, "U+1230 ETHIOPIC SYLLABLE SA", "[U+1230][U+120B]"))
    mended = text_of(with_notes("ሰላ", [folder]))
    assert "ሰላ" in mended
    assert NOTICE not in mended


def test_an_odd_character_costs_only_itself():
    text = text_of(with_notes("a\x00b\u0378c\uffff\ufeff\ufdd0 é\u1ac1 café"))
    assert "a[U+0000]b[U+0378]c[U+FFFF]" in text
    assert "café" in text
    assert "its code: U+0378" in text


@pytest.mark.parametrize(
    ("part", "font"), [("0123456789", None), ("relevé_1_", None), ("фото_2026_", None), ("ሰላም_", "Ethiopic")]
)
def test_a_long_word_stays_whole_and_on_the_page(part, font):
    if font:
        noto(font)
    assert part * 40 in text_of(with_notes(part * 40)).replace(" ", "")


def test_a_long_code_keeps_its_order_in_a_right_to_left_line():
    code = "0123456789abcdefghij0123456789abcdefghij"
    assert code in text_of(with_notes(f"الرقم {code} هنا"))


def test_a_broken_or_lost_picture_costs_only_itself():
    contents = {"good.jpg": picture(), "png.jpg": picture("PNG"), "cut.jpg": picture()[:200], "empty.jpg": b""}
    revision = example(answers={"evidence": [stored(name) for name in [*contents, "lost.jpg"]]})
    pdf = report_pdf(revision, lambda name: contents[name] if name in contents else no_file(name))
    assert text_of(pdf).count("a picture that could not be shown") == 3
    assert poppler(pdf, "pdfimages", "-list", "-").count("jpeg") == 2


@pytest.mark.parametrize(
    ("kind", "mode"), [("JPEG", "CMYK"), ("JPEG", "L"), ("PNG", "I;16"), ("PNG", "LA"), ("GIF", "P"), ("WEBP", "RGBA")]
)
def test_any_kind_of_picture_is_scaled_to_a_plain_jpeg(kind, mode):
    jpeg, size = printable(picture(kind, mode, (2400, 1)))
    assert (Image.open(BytesIO(jpeg)).mode, size) == ("RGB", (1200, 1))


def test_a_photo_is_turned_upright_and_loses_its_metadata():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation], exif[ExifTags.Base.Make] = 6, "Camera"
    jpeg, size = printable(picture(exif=exif))
    assert size == (40, 60)
    assert b"Camera" not in jpeg


def test_the_deepest_repeats_and_a_wide_matrix_are_laid_out():
    columns = [{"key": f"c{number}"} for number in range(12)]
    question = {"key": "grid", "type": "MATRIX", "text": "Grid", "options": [{"key": "row"}], "columns": columns}
    for depth in range(10):
        question = {"key": f"r{depth}", "type": "REPEAT", "text": "Repeat", "questions": [question]}
    revision = made_up_revision(make_form({"key": "deep", "name": "Deep", "questions": [question]}), 1, 0)
    text = text_of(report_pdf(revision, no_file))
    assert (text.count("1 of 1"), text.count("Sample")) == (10, 12)


@settings(max_examples=25)
@given(revisions(untidy=True))
def test_any_revision_makes_a_report(revision):
    assert f"Respondent {revision.respondent_id} " in text_of(report_pdf(revision, lambda file_id: picture()))
