"""Size limits of a collection. The pixel limit is `datasets.photo.MAX_PIXELS`."""

from ftsite.errors import UserError

MAX_FILES = 1_000_000
MAX_UNPACKED_BYTES = 200 * 2**30
MAX_FILE_BYTES = 2**30
MAX_OBJECTS = 20_000
MAX_VERTICES = 100_000
# The sum of the heights of all polygon edges in one image, in pixels.
MAX_SCANLINE_CROSSINGS = 200_000_000


def check_limit(value: int, limit: int, limit_name: str) -> None:
    """Raise `UserError` if `value` exceeds `limit`. A size is in bytes."""
    if value > limit:
        unit = " bytes" if limit_name.endswith("size") else ""
        raise UserError(f"{value:,}{unit} exceeds the {limit_name} limit of {limit:,}{unit}.")
