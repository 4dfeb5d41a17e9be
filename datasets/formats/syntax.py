"""Decoding of text, JSON and XML, with syntax errors raised as actionable `UserError`s."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import charset_normalizer

from datasets.formats.report import SkipLog
from ftsite.errors import UserError


def decode_text(data: bytes, file: str = "", skip_log: SkipLog | None = None) -> str:
    """Return `data` decoded as UTF-8, UTF-16 or Windows-1252, logging the last under `file`."""
    match = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if match is None:
        raise UserError("The file's text cannot be decoded. Save it as UTF-8.")
    if skip_log is not None and match.encoding == "cp1252" and not data.isascii():
        reason = "The text was assumed to be Windows-1252. If names look wrong, save it as UTF-8."
        skip_log.add_entry(file, reason)
    return str(match)


def parse_json(data: bytes, object_hook: Callable[[dict], Any] | None = None) -> Any:
    try:
        return json.loads(data, object_hook=object_hook)
    except UnicodeDecodeError:
        raise UserError("The file is not UTF-8, as JSON must be. Save it as UTF-8.") from None
    except RecursionError:
        raise UserError("The file is nested too deeply to be an annotation.") from None
    except ValueError as error:
        raise UserError(f"The file is not valid JSON: {error}.") from None


def parse_xml(data: bytes) -> Element:
    with _guard_xml_parsing(data):
        return ElementTree.fromstring(data.lstrip())


def iterate_xml_elements(data: bytes) -> Iterator[Element]:
    """Yield each element at its end tag, so that the caller can clear it to bound memory use."""
    with _guard_xml_parsing(data):
        for _, element in ElementTree.iterparse(BytesIO(data.lstrip())):
            yield element


def remove_null_bytes(data: bytes) -> bytes:
    """Return `data` without null bytes, so that an ASCII pattern also matches UTF-16 text."""
    return data.replace(b"\0", b"")


def get_child_text(element: Element, path: str) -> str:
    """Return the stripped text at `path`, a slash-separated list of tags, or "" if absent."""
    for tag in path.split("/"):  # `find` has a fast path for a single tag.
        if (child := element.find(tag)) is None:
            return ""
        element = child
    return (element.text or "").strip()


def create_element(tag: str, *children: Element, **fields: object) -> Element:
    """Return an element with a text child for each of `fields`, followed by `children`."""
    parent = Element(tag)
    for name, value in fields.items():
        ElementTree.SubElement(parent, name).text = str(value)
    parent.extend(children)
    return parent


def serialize_xml(root: Element) -> str:
    return ElementTree.tostring(root, encoding="unicode") + "\n"


@contextmanager
def _guard_xml_parsing(data: bytes) -> Iterator[None]:
    # Without entity declarations there is nothing to expand or fetch, so the C parser is safe.
    if b"<!ENTITY" in remove_null_bytes(data):
        raise UserError("The file declares XML entities, which are never expanded.")
    try:
        yield
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise UserError(f"The file is not valid XML in UTF-8: {error}.") from None
