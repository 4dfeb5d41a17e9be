"""Pagination, sorting and previous/next links, all driven by the query string."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, QueryDict

MAX_ID_DIGITS = 9


def get_query_ids(query: QueryDict, name: str) -> list[int]:
    """Return the distinct integer values of parameter `name`, in order, skipping invalid ones."""
    values = (value for value in query.getlist(name) if len(value) <= MAX_ID_DIGITS)
    return list(dict.fromkeys(int(value) for value in values if value.isdecimal()))


def get_page(request: HttpRequest, rows: QuerySet, page_size: int) -> Page:
    return Paginator(rows, page_size).get_page(request.GET.get("page"))


@dataclass(frozen=True)
class SortOrder:
    key: str
    is_descending: bool

    @classmethod
    def from_request(cls, request: HttpRequest, valid_keys: Collection[str], default: str) -> Self:
        """Parse the `sort` parameter: one of `valid_keys`, prefixed by "-" for descending."""
        value = request.GET.get("sort", "")
        value = value if value.removeprefix("-") in valid_keys else default
        return cls(value.removeprefix("-"), value.startswith("-"))

    def sort_rows(self, rows: Iterable[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
        """Return `rows` sorted by `key`, with None values last in either direction."""
        rows = list(rows)
        non_null_rows = [row for row in rows if row[self.key] is not None]
        non_null_rows.sort(key=lambda row: row[self.key], reverse=self.is_descending)
        return non_null_rows + [row for row in rows if row[self.key] is None]


@dataclass(frozen=True)
class ItemNavigation:
    """An item's 1-based `number` in its list, and its neighbours' URLs ("" at either end)."""

    number: int = 1
    item_count: int = 1
    previous_url: str = ""
    next_url: str = ""

    @classmethod
    def from_ids(cls, ids: Iterable[int], current_id: int, get_url: Callable[[int], str]) -> Self:
        ids = list(ids)
        if current_id not in ids:
            return cls()
        index = ids.index(current_id)
        previous_url = get_url(ids[index - 1]) if index else ""
        next_url = get_url(ids[index + 1]) if index + 1 < len(ids) else ""
        return cls(index + 1, len(ids), previous_url, next_url)
