import base64
import io
import random

import pytest
from PIL import Image

from tests import documents
from tests.support import make_files


def saved(image, form, **options):
    output = io.BytesIO()
    image.save(output, form, **options)
    return output.getvalue()


def shown(agent, path, **arguments):
    block, *notes = agent.blocks("read_media_file", path=path, **arguments)
    image = Image.open(io.BytesIO(base64.b64decode(block["data"])))
    assert block["mimeType"] == Image.MIME[image.format]
    assert image.format in ("PNG", "JPEG", "GIF", "WEBP")
    assert len(block["data"]) <= 5_000_000
    assert max(image.size) <= 8000
    return image, "".join(notes)


RED = Image.new("RGB", (40, 20), "red")


@pytest.mark.parametrize("form", ["PNG", "JPEG", "GIF", "WEBP"])
@pytest.mark.parametrize("name", ["a.jpg", "a.mp3", "download"])
def test_a_picture_is_sent_as_it_is_with_the_type_of_its_bytes(agent, folder, form, name):
    make_files(folder, {name: saved(RED, form)})
    data = base64.b64encode(saved(RED, form)).decode()
    assert agent.blocks("read_media_file", path=name) == [{"type": "image", "mimeType": Image.MIME[form], "data": data}]


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("a.png", "<!DOCTYPE html><html>404</html>", "text/html"),
        ("a.svg", '<svg xmlns="http://www.w3.org/2000/svg"/>', "image/svg+xml"),
        ("a.png", '<?xml version="1.0"?><svg/>', "image/svg+xml"),
        ("a.bmp", "BMW sales", "text/plain"),
        ("a.png", "", "application/octet-stream"),
    ],
)
def test_what_is_not_a_picture_gets_no_image_block(agent, folder, name, content, kind):
    make_files(folder, {name: content})
    block, note = agent.blocks("read_media_file", path=name)
    assert block["resource"]["mimeType"] == kind
    assert "cannot be shown" in note


@pytest.mark.parametrize(("mode", "form"), [("RGB", "BMP"), ("RGB", "TIFF"), ("CMYK", "JPEG"), ("P", "TIFF")])
def test_other_formats_are_converted_and_that_is_told(agent, folder, mode, form):
    make_files(folder, {"a": saved(RED.convert(mode), form)})
    image, note = shown(agent, "a")
    assert image.convert("RGB").getpixel((5, 5)) == pytest.approx((255, 0, 0), abs=3)
    assert form in note
    assert "converted" in note


def test_sixteen_bits_keep_their_shades(agent, folder):
    deep = Image.new("I;16", (2, 1), 60000)
    deep.putpixel((0, 0), 30000)
    make_files(folder, {"a.tif": saved(deep, "TIFF")})
    assert shown(agent, "a.tif")[0].getpixel((0, 0)) == 127


def test_a_picture_that_is_too_wide_or_too_heavy_is_shrunk(agent, folder):
    noise = Image.frombytes("RGB", (2500, 2500), random.Random(1).randbytes(3 * 2500**2))
    make_files(folder, {"wide.png": saved(Image.new("L", (9000, 90)), "PNG"), "heavy.png": saved(noise, "PNG")})
    image, note = shown(agent, "wide.png")
    assert image.size == (2000, 20)
    assert "9000 x 90" in note
    assert "2500 x 2500" in shown(agent, "heavy.png")[1]


def test_a_photo_is_turned_upright(agent, folder):
    exif = Image.Exif()
    exif[0x0112] = 6
    make_files(folder, {"a.jpg": saved(RED, "JPEG", exif=exif)})
    assert shown(agent, "a.jpg")[0].size == (20, 40)


def test_an_animation_gives_one_frame(agent, folder):
    make_files(folder, {"a.gif": saved(RED, "GIF", save_all=True, append_images=[Image.new("RGB", RED.size, "blue")])})
    image, note = shown(agent, "a.gif", page=2)
    assert image.convert("RGB").getpixel((0, 0)) == (0, 0, 255)
    assert "frame 2 of 2" in note


def test_a_picture_that_is_cut_short_is_refused(agent, folder):
    make_files(folder, {"a.png": saved(Image.effect_noise((99, 99), 9), "PNG")[:-999]})
    assert "damaged" in agent.error("read_media_file", path="a.png")


def test_a_page_of_a_pdf_is_drawn(agent, folder):
    make_files(folder, {"a.pdf": documents.pdf([], ["Hello"]), "a.txt": "text"})
    blank, written = (shown(agent, "a.pdf", page=page) for page in (1, 2))
    assert blank[0].convert("L").getextrema() == (255, 255)
    assert written[0].convert("L").getextrema()[0] < 50
    assert "page 2 of 2" in written[1]
    assert "The last is 2" in agent.error("read_media_file", path="a.pdf", page=3)
    assert "Leave out page" in agent.error("read_media_file", path="a.txt", page=1)
    assert agent.blocks("read_media_file", path="a.pdf")[0]["resource"]["mimeType"] == "application/pdf"
