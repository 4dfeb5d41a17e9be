"""URLs of review mode."""

from collections.abc import Sequence
from urllib.parse import urlencode

from parsing.dashboard.links import reverse_cached


def build_review_url(
    image_id: int,
    object_index: int | None = None,
    back: str | None = None,
    *,
    source: str | None = None,
    skipped_ids: Sequence[int] = (),
) -> str:
    """Return the URL that reviews an image.

    Args:
        object_index: the object to select, as an index into the stored scene.
        back: the local URL that Accept returns to, instead of the next photo of Label next.
        source: "annotation" or "parse". The default is the annotation, if there is one.
        skipped_ids: images that are not offered as the next photo.
    """
    params = {"source": source, "object": object_index, "back": back, "skipped": skipped_ids}
    query = urlencode({key: value for key, value in params.items() if value is not None}, True)
    return reverse_cached("review:image", image_id) + (f"?{query}" if query else "")
