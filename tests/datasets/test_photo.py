import io

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from datasets import photo
from ftsite.errors import UserError
from tests.datasets.formats.files import create_oversized_bmp

COLOURS = np.array([[[200, 30, 30], [30, 200, 30]], [[30, 30, 200], [240, 240, 240]]], np.uint8)
PIXELS = COLOURS.repeat(16, axis=0).repeat(32, axis=1)


def encode_image(image, image_format="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, image_format, **options)
    return buffer.getvalue()


def compute_mean_absolute_error(actual, expected):
    assert actual.shape == expected.shape
    return np.abs(actual.astype(int) - expected).mean()


@pytest.mark.parametrize(
    ("image_format", "mode"),
    [
        ("JPEG", "RGB"),
        ("JPEG", "CMYK"),
        ("PNG", "RGBA"),
        ("PNG", "P"),
        ("WEBP", "RGB"),
        ("TIFF", "CMYK"),
        ("BMP", "RGB"),
        ("HEIF", "RGB"),
        ("AVIF", "RGB"),
    ],
)
def test_decode_returns_same_pixels_for_every_format(image_format, mode):
    image = Image.fromarray(PIXELS).convert(mode, palette=Image.Palette.ADAPTIVE)
    data = encode_image(image, image_format)
    assert compute_mean_absolute_error(photo.decode(data).pixels, PIXELS) < 6
    assert photo.verify_image(data).media_type == f"image/{image_format.lower()}"


@pytest.mark.parametrize(
    ("white_level", "dtype"), [(65535, np.uint16), (4095, np.uint16), (1, "f4")]
)
def test_decode_scales_high_bit_depth_grey_to_8_bits(white_level, dtype):
    grey = np.arange(256).reshape(8, 32)
    data = encode_image(Image.fromarray((grey * white_level / 255).astype(dtype)), "TIFF")
    assert np.array_equal(photo.decode(data).pixels[..., 1], grey)


def test_decode_composites_transparency_on_white():
    assert (photo.decode(encode_image(Image.new("LA", (4, 3), (9, 0)))).pixels == 255).all()


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_decode_orientation_matches_pillow(image_format, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    data = encode_image(Image.fromarray(PIXELS), image_format, exif=exif)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
    assert photo.read_header(data).shape == photo.verify_image(data).shape == upright.shape[:2]
    assert np.array_equal(photo.decode(data).pixels, upright)
    assert compute_mean_absolute_error(photo.decode(data, 32).pixels, upright[::2, ::2]) < 12


@pytest.mark.parametrize("exif", range(1, 9))
def test_transform_points_matches_transform_pixels(exif):
    orientation = photo.Orientation.from_exif(exif)
    stored = np.zeros((3, 5))
    stored[0, 1] = 1
    [(x, y)] = orientation.transform_points(
        np.array([[1.5, 0.5]]), orientation.transform_shape((3, 5))
    )
    assert orientation.transform_pixels(stored)[int(y), int(x)] == 1


def test_decode_downscales_panorama_and_keeps_original_shape():
    data = encode_image(Image.new("RGB", (8001, 3)), "JPEG")
    decoded = photo.decode(data)
    assert (decoded.pixels.shape, decoded.shape) == ((1, 1536, 3), (3, 8001))
    assert photo.read_header(photo.create_thumbnail(data)).shape == (1, 320)


def test_invalid_truncated_and_oversized_images_raise_user_error(monkeypatch):
    noise = np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)
    with pytest.raises(UserError, match="not an image"):
        photo.read_header(b"%PDF-1.7")
    for image_format in ("JPEG", "PNG"):
        with pytest.raises(UserError, match="damaged"):
            photo.verify_image(encode_image(Image.fromarray(noise), image_format)[:-900])
    monkeypatch.setattr(photo, "MAX_PIXELS", 4000)
    with pytest.raises(UserError, match="pixel limit"):
        photo.read_header(encode_image(Image.fromarray(noise)))


def test_lower_pixel_limit_refuses_new_file_but_not_stored_one():
    data = create_oversized_bmp()
    with pytest.raises(UserError, match="pixel limit of 120,000,000 for BMP"):
        photo.verify_image(data)
    with photo.open_image(data) as image:
        assert image.size == (12_001, 10_000)


@pytest.mark.parametrize("dtype", [np.uint16, np.int32, np.float32])
def test_streamed_high_bit_depth_tiff_equals_whole_decoding(dtype, monkeypatch):
    data = encode_image(Image.fromarray(PIXELS[..., 0].astype(dtype) * 16), "TIFF")
    expected = photo.decode(data).pixels
    monkeypatch.setattr(photo, "_MIN_STREAMED_PIXELS", 0)
    assert np.array_equal(photo.decode(data).pixels, expected)


@pytest.mark.parametrize("image_format", ["HEIF", "AVIF"])
def test_convert_to_portable_returns_upright_jpeg(image_format):
    exif = Image.Exif()
    exif[274] = 6
    data = encode_image(Image.fromarray(PIXELS), image_format, exif=exif.tobytes())
    jpeg, suffix = photo.convert_to_portable(data)
    assert photo.read_header(jpeg).suffix == suffix == ".jpg"
    assert compute_mean_absolute_error(photo.decode(jpeg).pixels, np.rot90(PIXELS, -1)) < 8
    assert photo.convert_to_portable(jpeg) == (jpeg, ".jpg")
    with pytest.raises(UserError):
        photo.verify_image(data[: len(data) // 2])


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("white_level", [1023, 4095, 65535])
def test_decode_scales_high_bit_depth_colour_to_8_bits(suffix, white_level):
    samples = (PIXELS[..., ::-1] * (white_level / 255)).round().astype(np.uint16)
    assert np.array_equal(photo.decode(cv2.imencode(suffix, samples)[1].tobytes()).pixels, PIXELS)


@pytest.mark.parametrize(
    ("image_format", "mode"),
    [("PNG", "RGB"), ("PNG", "RGBA"), ("PNG", "LA"), ("PNG", "P"), ("PNG", "1"), ("TIFF", "RGB")],
)
def test_streamed_decoding_matches_pillow(monkeypatch, image_format, mode):
    exif = Image.Exif()
    exif[274] = 6
    data = encode_image(Image.fromarray(PIXELS).convert(mode), image_format, exif=exif)
    expected = [photo.decode(data, max_side).pixels for max_side in (64, 16)]
    monkeypatch.setattr(photo, "_MIN_STREAMED_PIXELS", 1)
    assert np.array_equal(photo.decode(data).pixels, expected[0])
    assert compute_mean_absolute_error(photo.decode(data, 16).pixels, expected[1]) < 3
    with pytest.raises(UserError, match="damaged"):
        photo.verify_image(data[:-40])


@pytest.mark.parametrize(("band", "expected"), [([15, 90], [20, 40, 60]), ([0, 255], [255] * 3)])
def test_decode_composites_fourth_tiff_band_only_if_alpha(band, expected):
    pixels = np.array([[[20, 40, 60, value] for value in band]], np.uint8)
    data = encode_image(Image.fromarray(pixels), "TIFF")
    assert photo.decode(data).pixels[0, 0].tolist() == expected


@pytest.mark.parametrize(("missing_bytes", "missing_row_count"), [(2, 0), (1500, 16)])
def test_slightly_truncated_jpeg_is_decoded(missing_bytes, missing_row_count):
    noise = np.random.default_rng(0).integers(0, 255, (320, 96, 3), np.uint8)
    data = encode_image(Image.fromarray(noise), "JPEG")
    truncated = data[:-missing_bytes]
    assert photo.verify_image(truncated).missing_row_count == missing_row_count
    assert np.array_equal(photo.decode(truncated).pixels[:280], photo.decode(data).pixels[:280])


def test_read_image_file_refuses_non_image_from_its_prefix():
    file = io.BytesIO(b"\0\0\0\x18ftypisom" + bytes(10**6))
    with pytest.raises(UserError, match="not an image"):
        photo.read_image_file(file)
    assert file.tell() <= 16
