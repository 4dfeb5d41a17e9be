"""Formatting of counts and lists for messages."""


def format_count(count: int, noun: str, plural_suffix: str = "s") -> str:
    """Return the count and the inflected noun, such as "1 image" or "1,200 images"."""
    return f"{count:,} {noun}{'' if count == 1 else plural_suffix}"


def format_truncated_list(items: list[str], max_items: int = 5) -> str:
    """Return the first `max_items` items and the number omitted, such as "a, b and 3 more"."""
    suffix = f" and {len(items) - max_items:,} more" if len(items) > max_items else ""
    return ", ".join(items[:max_items]) + suffix
