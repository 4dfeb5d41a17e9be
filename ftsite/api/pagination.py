"""Numbered pages whose `next` links skip no row when earlier rows are deleted.

`next` has a `cursor` parameter with the sort key of the page's last row, and selects the rows after
that key instead of an offset.
"""

from dataclasses import dataclass
from typing import Any

from django.core.signing import BadSignature, Signer
from django.db.models import F, Q, QuerySet
from rest_framework import exceptions, serializers
from rest_framework.pagination import PageNumberPagination
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import remove_query_param, replace_query_param

CURSOR_PARAMETER = "cursor"


@dataclass(frozen=True)
class SortColumn:
    """`alias` is the annotation that holds the value of the model field `field`."""

    field: str
    alias: str
    is_descending: bool

    def match_after(self, value: Any) -> Q:
        """Return the condition that a row sorts after `value`. NULL is the greatest value."""
        is_null = Q(**{f"{self.alias}__isnull": True})
        if value is None:
            return ~is_null if self.is_descending else Q(pk__in=[])
        if self.is_descending:
            return Q(**{f"{self.alias}__lt": value})
        return Q(**{f"{self.alias}__gt": value}) | is_null


class DefaultPagination(PageNumberPagination):
    page_size = 50
    page_size_query_param = "page_size"
    max_page_size = 500
    rows: list[Any]

    def paginate_queryset(self, queryset: Any, request: Request, view: Any = None) -> list[Any]:
        self.request, self.url = request, request.build_absolute_uri()
        self.columns = _get_sort_columns(queryset)
        self.signer = Signer(salt=f"{request.path} {self.columns}")
        if self.columns:
            queryset = queryset.annotate(
                **{column.alias: F(column.field) for column in self.columns}
            ).order_by(*("-" * column.is_descending + column.alias for column in self.columns))
        if cursor := request.query_params.get(CURSOR_PARAMETER):
            self._load_page_after(cursor, queryset, request)
        else:
            self.rows = super().paginate_queryset(queryset, request, view) or []
            assert self.page is not None
            self.row_count, self.page_number = self.page.paginator.count, self.page.number
            self.has_next = self.page.has_next()
        return self.rows

    def get_paginated_response(self, data: Any) -> Response:
        links = {"next": self.get_next_link(), "previous": self.get_previous_link()}
        return Response({"count": self.row_count, **links, "results": data})

    def get_next_link(self) -> str | None:
        if not (self.has_next and self.rows):
            return None
        url = replace_query_param(self.url, self.page_query_param, self.page_number + 1)
        if not self.columns:
            return url
        key = [_to_json_value(getattr(self.rows[-1], column.alias)) for column in self.columns]
        return replace_query_param(url, CURSOR_PARAMETER, self.signer.sign_object(key))

    def get_previous_link(self) -> str | None:
        if self.page_number == 1:
            return None
        url = remove_query_param(self.url, CURSOR_PARAMETER)
        return replace_query_param(url, self.page_query_param, self.page_number - 1)

    def get_schema_operation_parameters(self, view: Any) -> list[Any]:
        cursor_parameter = {
            "name": CURSOR_PARAMETER,
            "required": False,
            "in": "query",
            "description": "Set by `next` links, so that deleting rows makes them skip none.",
            "schema": {"type": "string"},
        }
        return [*super().get_schema_operation_parameters(view), cursor_parameter]

    def _load_page_after(self, cursor: str, queryset: QuerySet, request: Request) -> None:
        try:
            key = self.signer.unsign_object(cursor)
        except BadSignature:
            message = "Expected the value in this list's `next` link."
            raise exceptions.ValidationError({CURSOR_PARAMETER: message}) from None
        is_after, is_tied = Q(pk__in=[]), Q()
        for column, value in zip(self.columns, key, strict=True):
            is_after |= is_tied & column.match_after(value)
            is_tied &= Q(**{column.alias: value})
        page_size = self.get_page_size(request) or self.page_size
        rows = list(queryset.filter(is_after)[: page_size + 1])
        self.rows, self.has_next = rows[:page_size], len(rows) > page_size
        self.row_count = queryset.count()
        page_field = serializers.IntegerField(min_value=1)
        self.page_number = page_field.run_validation(request.query_params.get("page", 1))


def _get_sort_columns(rows: Any) -> list[SortColumn]:
    """Return a total order of `rows`, or [] unless it is a queryset ordered by field names."""
    if not isinstance(rows, QuerySet) or rows.query.is_sliced or rows.query.values_select:
        return []
    ordering: list[Any] = list(rows.query.order_by or rows.model._meta.ordering or [])
    if not all(isinstance(name, str) for name in ordering):
        return []
    if not {"id", "pk"} & {name.lstrip("-") for name in ordering}:
        ordering.append("pk")
    return [
        SortColumn(name.lstrip("-"), f"sort_key_{index}", name.startswith("-"))
        for index, name in enumerate(ordering)
    ]


def _to_json_value(value: Any) -> Any:
    return value if isinstance(value, int | float | None) else str(value)
