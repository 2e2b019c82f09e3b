"""Makes any picture one that model APIs accept."""

import io
from typing import BinaryIO, cast

from PIL import ExifTags, Image, ImageOps

from fsmcp.adapters.filesystem.documents.result import Picture
from fsmcp.adapters.filesystem.errors import FileError

# The strictest of the large APIs takes 5 MB of base64, and 8,000 pixels a side.
MAX_BYTES = 3_750_000
MAX_SIDE = 8000
# Models scale a picture down to about this anyway.
SHRUNK_SIDE = 2000

_ACCEPTED = ("PNG", "JPEG", "GIF", "WEBP")
# Not all that Pillow knows: for some formats it would run another program.
_OPENED = (*_ACCEPTED, "BMP", "TIFF", "ICO", "AVIF", "JPEG2000", "PSD")

# The worker's memory cap is the limit.
Image.MAX_IMAGE_PIXELS = None


def picture(file: BinaryIO, page: int | None) -> Picture:
    if b"%PDF-" in file.read(16):
        file.seek(0)
        return _pdf_page(file, page or 1)
    size = file.seek(0, io.SEEK_END)
    image = open_image(file)
    form, (width, height) = str(image.format), image.size
    # A phone's JPEG may hold a depth map or a preview as further frames.
    frames = 1 if form == "MPO" else getattr(image, "n_frames", 1)
    _check_page(page or 1, frames)
    image.seek((page or 1) - 1 if form != "PSD" else image.tell())
    is_too_large = size > MAX_BYTES or max(width, height) > MAX_SIDE
    is_turned = image.getexif().get(ExifTags.Base.Orientation, 1) not in (0, 1)
    if form in _ACCEPTED and frames == 1 and image.mode != "CMYK" and not (is_too_large or is_turned):
        # Decoded only to learn that it is whole, since an API refuses the whole request for one bad image.
        image.draft(None, (1, 1))
        image.load()
        file.seek(0)
        return Picture(Image.MIME[form], file.read())
    image.draft(None, (SHRUNK_SIDE, SHRUNK_SIDE))
    image = plain(image, SHRUNK_SIDE)
    sent, data, (new_width, new_height) = _encode(image, is_photo=form in ("JPEG", "MPO", "AVIF"))
    note = f"is a {form} of {width} x {height} pixels and {size:,} bytes. "
    note += f"It was converted to a {sent} of {new_width} x {new_height}, which models accept."
    if frames > 1:
        note += f" This is frame {page or 1} of {frames}: pass page for another."
    return Picture(Image.MIME[sent], data, note)


def open_image(file: BinaryIO) -> Image.Image:
    file.seek(0)
    Image.init()
    return Image.open(file, formats=[form for form in _OPENED if form in Image.OPEN])


def plain(image: Image.Image, side: int) -> Image.Image:
    """Upright, with 8 bits a colour, and no larger than `side`."""
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    if image.mode.startswith(("I", "F")):
        # Pillow would clip deeper values to white.
        image = image.convert("F")
        brightest = max(cast(float, image.getextrema()[1]), 1)
        image = image.point(lambda value: value * (255 / brightest)).convert("L")
    elif image.mode == "1":
        image = image.convert("L")
    elif image.mode not in ("L", "RGB", "RGBA") or "transparency" in image.info:
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    factor = max(image.size) // side
    image = image.reduce(factor) if factor > 1 else image.copy()
    image.thumbnail((side, side))
    image.getexif()[ExifTags.Base.Orientation] = orientation
    return ImageOps.exif_transpose(image)


def on_white(image: Image.Image) -> Image.Image:
    if image.mode != "RGBA":
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")


def _encode(image: Image.Image, *, is_photo: bool) -> tuple[str, bytes, tuple[int, int]]:
    form = "JPEG" if is_photo else "PNG"
    while True:
        output = io.BytesIO()
        if form == "JPEG":
            on_white(image).save(output, form, quality=85)
        else:
            image.save(output, form, icc_profile=None)
        if output.tell() <= MAX_BYTES:
            return form, output.getvalue(), image.size
        if form == "JPEG":
            image = image.reduce(2)
        form = "JPEG"


def _check_page(page: int, count: int) -> None:
    if not 1 <= page <= count:
        raise FileError(f"there is no page {page}. The last is {count}")


def _pdf_page(file: BinaryIO, page: int) -> Picture:
    from fsmcp.adapters.filesystem.documents.pdf.reader import draw, open_pdf

    with open_pdf(file) as document:
        count = len(document)
        _check_page(page, count)
        sent, data, (width, height) = _encode(draw(document[page - 1], SHRUNK_SIDE), is_photo=False)
    note = f"is a PDF. This is page {page} of {count}, as a {sent} of {width} x {height}."
    return Picture(Image.MIME[sent], data, note)
