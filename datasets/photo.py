"""Decoding of image files into upright RGB arrays of bounded size."""

import io
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import IO

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError

from datasets import streamed_decoding
from datasets.masks.mask import Shape
from ftsite.errors import UserError

MAX_WORKING_SIDE = 1536
MAX_PIXELS = 250_000_000
# These are decoded whole, with several copies, and must fit in 4 GB beside a loaded model. The
# limits admit the 108-megapixel cameras of phones, and for HEIC the 200-megapixel ones.
MAX_PIXELS_BY_FORMAT = {"AVIF": 120_000_000, "HEIF": 202_000_000}
# Datasets of format 1 may hold larger files of these formats, which must still decode.
MAX_NEW_PIXELS_BY_FORMAT = {"WEBP": 120_000_000, "BMP": 120_000_000}
# The fraction of a JPEG's rows that may be missing from the end of the file.
MAX_TRUNCATED_FRACTION = 0.1
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp"}
    | {".heic", ".heif", ".hif", ".avif"}
)
FORMAT_NAMES = "JPEG, PNG, WebP, HEIC, AVIF, TIFF or BMP"

_SUFFIX_BY_FORMAT = {
    "JPEG": ".jpg",
    "PNG": ".png",
    "WEBP": ".webp",
    "TIFF": ".tif",
    "BMP": ".bmp",
    "AVIF": ".avif",
    "HEIF": ".heic",
}
_NOT_AN_IMAGE_MESSAGE = f"The file is not an image in {FORMAT_NAMES} format."
_DECODE_ERRORS = (OSError, SyntaxError, ValueError, EOFError, TypeError, RuntimeError, struct.error)
_JPEG_START, _JPEG_SCAN, _JPEG_END = b"\xff\xd8", b"\xff\xda", b"\xff\xd9"
_PNG_BIT_DEPTH_OFFSET = 24
_MIN_STREAMED_PIXELS = 2**25
_SIGNATURE_BYTES = 16
_WHITE_LEVELS = (1, 255, 1023, 4095, 65535)

# Pillow's limit is below the resolution of phone cameras; `open_image` enforces `MAX_PIXELS`.
Image.MAX_IMAGE_PIXELS = None
pillow_heif.register_heif_opener()


@dataclass(frozen=True, eq=False)
class Photo:
    """A decoded photo.

    `pixels` is upright RGB, (height, width, 3), and may be downscaled. `shape` is the upright
    (height, width) at full resolution. `data` is the file that it was decoded from, if any.
    """

    pixels: NDArray[np.uint8]
    shape: Shape
    data: bytes | None = None

    def load_pixels(self, min_side: int) -> NDArray[np.uint8]:
        """Return `pixels`, decoded again if the file can give a long side nearer `min_side`."""
        if self.data and max(self.pixels.shape[:2]) < min(min_side, max(self.shape)):
            return decode(self.data, min_side).pixels
        return self.pixels


@dataclass(frozen=True)
class Orientation:
    """The transform from stored to upright pixels: an optional transpose, then optional flips."""

    swap_axes: bool = False
    mirror_x: bool = False
    mirror_y: bool = False

    @classmethod
    def from_exif(cls, value: object) -> Orientation:
        """Return the transform for an EXIF orientation `value`; the identity unless it is 2-8."""
        return cls(value in (5, 6, 7, 8), value in (2, 3, 6, 7), value in (3, 4, 7, 8))

    def transform_shape(self, shape: Shape) -> Shape:
        """Return the upright shape for a stored shape, or the reverse."""
        return (shape[1], shape[0]) if self.swap_axes else shape

    def transform_pixels(self, pixels: NDArray) -> NDArray:
        """Return an upright view of stored `pixels`, (height, width, ...)."""
        transposed = pixels.swapaxes(0, 1) if self.swap_axes else pixels
        return transposed[:: -1 if self.mirror_y else 1, :: -1 if self.mirror_x else 1]

    def transform_points(
        self, points: NDArray[np.float64], upright_shape: Shape
    ) -> NDArray[np.float64]:
        """Return the upright coordinates of `points`, (n, 2) x, y in the stored image."""
        transposed = points[:, ::-1] if self.swap_axes else points
        mirrored = upright_shape[::-1] - transposed
        return np.where([self.mirror_x, self.mirror_y], mirrored, transposed)


@dataclass(frozen=True)
class ImageHeader:
    """A file's upright `shape` and its type, detected from the content and not the file name.

    Only `verify_image` sets `missing_row_count`, the rows that a truncated JPEG lacks.
    """

    shape: Shape
    orientation: Orientation
    suffix: str
    media_type: str
    missing_row_count: int = 0

    @property
    def is_portable(self) -> bool:
        """Whether annotation tools can open the file."""
        return self.suffix not in (".heic", ".avif")


@contextmanager
def open_image(data: bytes | IO[bytes], extra_formats: Iterable[str] = ()) -> Iterator[Image.Image]:
    """Yield the undecoded image. Decoding errors inside the block are raised as `UserError`."""
    if isinstance(data, bytes):
        data = io.BytesIO(data + _JPEG_END if _lacks_end_marker(data) else data)
    try:
        with Image.open(data, formats=[*_SUFFIX_BY_FORMAT, *extra_formats]) as image:
            _check_pixel_limit(image, MAX_PIXELS_BY_FORMAT)
            yield image
    except UnidentifiedImageError:
        raise UserError(_NOT_AN_IMAGE_MESSAGE) from None
    except _DECODE_ERRORS as error:
        raise UserError(f"The image is damaged: {error}.") from None


def read_image_file(file: IO[bytes]) -> bytes:
    """Return the content of `file`. A non-image is refused from its first bytes."""
    prefix = file.read(_SIGNATURE_BYTES)
    Image.init()
    signature_checks = (Image.OPEN[name][1] for name in _SUFFIX_BY_FORMAT)
    if not any(check and check(prefix) for check in signature_checks):
        raise UserError(_NOT_AN_IMAGE_MESSAGE)
    file.seek(0)
    return file.read()


def read_header(data: bytes | IO[bytes]) -> ImageHeader:
    """Return the header without decoding any pixels."""
    with open_image(data) as image:
        return _extract_header(image)


def check_new_image(data: bytes | IO[bytes]) -> ImageHeader:
    """Return `read_header(data)` for a file that is not stored yet, whose limits are lower."""
    with open_image(data) as image:
        _check_pixel_limit(image, MAX_NEW_PIXELS_BY_FORMAT)
        return _extract_header(image)


def verify_image(source: bytes | IO[bytes]) -> ImageHeader:
    """Return the header, after decoding at the lowest resolution to detect a corrupt file."""
    data = source if isinstance(source, bytes) else read_image_file(source)
    with open_image(data) as image:
        _check_pixel_limit(image, MAX_NEW_PIXELS_BY_FORMAT)
        header, row_count = _extract_header(image), image.height
        if _is_streamed(image, data):
            streamed_decoding.decode_shrunk(data, 16)
            return header
        image.draft("L", (1, 1))
        image.load()
        if not _lacks_end_marker(data):
            return header
        # libjpeg fills the blocks that have no data with mid-grey.
        is_filled = (np.asarray(image.getchannel(0)) == 128).all(axis=1)
        missing_fraction = float(is_filled[::-1].cumprod().mean())
        if missing_fraction > MAX_TRUNCATED_FRACTION:
            raise UserError(f"The image is damaged: {missing_fraction:.0%} of it is missing.")
        return replace(header, missing_row_count=round(missing_fraction * row_count))


def decode(data: bytes, max_side: int = MAX_WORKING_SIDE) -> Photo:
    """Return the upright photo, downscaled to a long side of at most `max_side` pixels."""
    with open_image(data) as image:
        header = _extract_header(image)
        is_streamed, is_tiff = _is_streamed(image, data), image.format == "TIFF"
        # Pillow applies a TIFF's orientation itself.
        orientation = Orientation() if is_tiff and not is_streamed else header.orientation
        height, width = limit_shape(orientation.transform_shape(header.shape), max_side)
        if is_streamed:
            shrink_factor = max(1, max(header.shape) // (2 * max_side))
            draft, loaded = None, _decode_streamed(image, data, shrink_factor)
        else:
            # A JPEG can be decoded at 1/2, 1/4 or 1/8 scale, at proportionally lower cost.
            draft, loaded = image.draft(None, (width, height)), _convert_to_8_bit(image)
        if is_tiff and loaded.mode == "RGBA" and not _has_true_alpha(loaded):
            loaded = loaded.convert("RGB")
        resized = loaded.resize(
            (width, height), Image.Resampling.BICUBIC, draft and draft[1], reducing_gap=2
        )
        pixels = orientation.transform_pixels(np.asarray(_convert_to_rgb(resized)))
        return Photo(pixels.copy(), header.shape, data)


def convert_to_portable(data: bytes) -> tuple[bytes, str]:
    """Return a file that annotation tools open, and its suffix: `data`, or a full-size JPEG."""
    header = read_header(data)
    if header.is_portable:
        return data, header.suffix
    with open_image(data) as image:
        ImageOps.exif_transpose(image, in_place=True)
        return _encode_jpeg(_convert_to_rgb(_convert_to_8_bit(image)), quality=95), ".jpg"


def create_thumbnail(data: bytes, max_side: int = 320) -> bytes:
    """Return an upright RGB JPEG with a long side of at most `max_side` pixels."""
    return _encode_jpeg(Image.fromarray(decode(data, max_side).pixels), quality=85)


def limit_shape(shape: Shape, max_side: int) -> Shape:
    """Return `shape`, scaled down if its long side exceeds `max_side`."""
    scale = min(1, max_side / max(shape))
    return max(1, round(shape[0] * scale)), max(1, round(shape[1] * scale))


def _check_pixel_limit(image: Image.Image, limit_by_format: dict[str, int]) -> None:
    max_pixels = limit_by_format.get(str(image.format), MAX_PIXELS)
    if image.width * image.height > max_pixels:
        raise UserError(
            f"The image has {image.width}×{image.height} pixels, "
            f"which exceeds the pixel limit of {max_pixels:,} for {image.format} files."
        )


def _encode_jpeg(image: Image.Image, quality: int) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()


def _lacks_end_marker(data: bytes) -> bool:
    """Return whether `data` is a JPEG that has no end-of-image marker after its last scan."""
    return data.startswith(_JPEG_START) and data.find(_JPEG_SCAN, data.rfind(_JPEG_END) + 1) >= 0


def _is_streamed(image: Image.Image, data: bytes) -> bool:
    """Return whether libvips decodes `image`: a PNG or TIFF that is large or has 16-bit colour."""
    is_colour = image.mode in ("RGB", "RGBA")
    if image.format == "PNG":
        bit_depth = data[_PNG_BIT_DEPTH_OFFSET]
    elif image.format == "TIFF" and (is_colour or image.mode.startswith(("I", "F"))):
        bit_depth = np.max(image.getexif().get(ExifTags.Base.BitsPerSample, 8))
    else:
        return False
    return image.width * image.height >= _MIN_STREAMED_PIXELS or (is_colour and bit_depth == 16)


def _decode_streamed(image: Image.Image, data: bytes, shrink_factor: int) -> Image.Image:
    """Return the stored pixels of `data`, whose header is `image`, in mode L, RGB or RGBA."""
    pixels = streamed_decoding.decode_shrunk(data, shrink_factor)
    colour_count = 3 if pixels.shape[2] >= 3 else 1
    colours = pixels[..., :3] if colour_count == 3 else pixels[..., 0]
    decoded = Image.fromarray(colours if pixels.dtype == np.uint8 else _scale_to_8_bit(colours))
    if not image.has_transparency_data or pixels.shape[2] == colour_count:
        return decoded
    alpha = pixels[..., colour_count]
    decoded.putalpha(Image.fromarray(alpha if alpha.dtype == np.uint8 else _scale_to_8_bit(alpha)))
    return decoded.convert("RGBA")


def _has_true_alpha(image: Image.Image) -> bool:
    """Return whether most visible pixels are opaque. Writers tag an infrared band as alpha too."""
    histogram = image.getchannel("A").histogram()
    return 2 * histogram[255] > sum(histogram[1:])


def _scale_to_8_bit(samples: NDArray) -> NDArray[np.uint8]:
    values = np.nan_to_num(samples.astype(np.float32), copy=False)
    # Cameras store 10 or 12 bits in a 16-bit file, which would be dark if scaled by 65,535.
    max_value = float(values.max())
    white_level = next((level for level in _WHITE_LEVELS if max_value <= level), max_value)
    values *= 255 / white_level
    return values.round(out=values).clip(0, 255, out=values).astype(np.uint8)


def _extract_header(image: Image.Image) -> ImageHeader:
    orientation = Orientation()
    with suppress(*_DECODE_ERRORS):  # Viewers ignore corrupt EXIF data too.
        # The PNG override of `getexif` decodes all pixels to find trailing EXIF data, which
        # viewers ignore, so call the base method.
        exif = Image.Image.getexif(image)
        orientation = Orientation.from_exif(exif.get(ExifTags.Base.Orientation))
    shape = (image.height, image.width)
    image_format = "JPEG" if image.format == "MPO" else str(image.format)
    upright_shape = shape if image_format == "TIFF" else orientation.transform_shape(shape)
    return ImageHeader(
        upright_shape, orientation, _SUFFIX_BY_FORMAT[image_format], f"image/{image_format.lower()}"
    )


def _convert_to_8_bit(image: Image.Image) -> Image.Image:
    """Return the image in a mode that can be resampled: L, RGB, RGBA or CMYK."""
    if image.mode.startswith(("I", "F")):
        return Image.fromarray(_scale_to_8_bit(np.asarray(image)))
    if image.has_transparency_data:
        return image if image.mode == "RGBA" else image.convert("RGBA")
    return image if image.mode in ("L", "RGB", "CMYK") else image.convert("RGB")


def _convert_to_rgb(image: Image.Image) -> Image.Image:
    if image.mode == "RGBA":
        composite = Image.new("RGB", image.size, "white")
        composite.paste(image, mask=image)
        return composite
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        with suppress(ImageCms.PyCMSError):
            srgb = ImageCms.createProfile("sRGB")
            converted = ImageCms.profileToProfile(
                image, io.BytesIO(profile), srgb, outputMode="RGB"
            )
            image = converted or image
    return image if image.mode == "RGB" else image.convert("RGB")
