"""Row-level access control: the datasets to which the current request's queries are limited.

The default manager of every model that belongs to a dataset adds a condition that reads the
current `Scope` when the query is compiled, so it also applies to a queryset that was built at
import time. Workers and commands are unrestricted. `ftsite.accounts.dataset_access` computes a
user's scope.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from django.core.exceptions import FullResultSet
from django.db import models


@dataclass(frozen=True)
class DatasetSet:
    """The datasets with `ids` or, if `is_complement`, all others, including future ones."""

    ids: frozenset[int] = frozenset()
    is_complement: bool = False

    def __contains__(self, dataset_id: int) -> bool:
        return (dataset_id in self.ids) != self.is_complement


NO_DATASETS = DatasetSet()
ALL_DATASETS = DatasetSet(is_complement=True)


@dataclass(frozen=True)
class Scope:
    """Queries return the rows of `visible`. The user `user_id` may change those of `editable`."""

    visible: DatasetSet
    editable: DatasetSet
    user_id: int | None = None

    def limit_to_editable(self) -> Scope:
        return Scope(self.editable, self.editable, self.user_id)

    @property
    def can_create_datasets(self) -> bool:
        return self.editable.is_complement


EMPTY_SCOPE = Scope(NO_DATASETS, NO_DATASETS)
FULL_SCOPE = Scope(ALL_DATASETS, ALL_DATASETS)

_current_scope = ContextVar("scope", default=FULL_SCOPE)


def get_scope() -> Scope:
    return _current_scope.get()


def set_scope(scope: Scope) -> None:
    """Replace the scope until the enclosing `use_scope` block ends."""
    _current_scope.set(scope)


@contextmanager
def use_scope(scope: Scope) -> Iterator[None]:
    """Apply `scope` to the queries that are executed, not merely built, inside the block."""
    token = _current_scope.set(scope)
    try:
        yield
    finally:
        _current_scope.reset(token)


class ScopeCondition(models.Func):
    """A filter that is absent from the SQL if the current scope has every dataset."""

    output_field = models.BooleanField()

    def as_sql(self, compiler: Any, connection: Any, *args: Any, **kwargs: Any) -> Any:
        scope = get_scope()
        if scope.visible == ALL_DATASETS:
            raise FullResultSet
        columns = [compiler.compile(column)[0] for column in self.get_source_expressions()]
        return self.build_sql(scope, *columns)

    def build_sql(self, scope: Scope, *columns: str) -> tuple[str, tuple[Any, ...]]:
        raise NotImplementedError


class InVisibleDataset(ScopeCondition):
    """Follows `model.dataset_path` with subqueries, as a join would affect row locks."""

    def __init__(self, model: type[ScopedModel]) -> None:
        self.path_fields: list[Any] = []
        parent: Any = model
        for name in model.dataset_path.split("__"):
            self.path_fields.append(parent._meta.get_field(name))
            parent = self.path_fields[-1].related_model
        super().__init__(self.path_fields[0].name)

    def build_sql(self, scope: Scope, *columns: str) -> tuple[str, tuple[Any, ...]]:
        comparison = "<> ALL(%s)" if scope.visible.is_complement else "= ANY(%s)"
        for field in reversed(self.path_fields[1:]):
            table = field.model._meta.db_table
            comparison = f'IN (SELECT id FROM "{table}" WHERE "{field.column}" {comparison})'
        sql = f"{columns[0]} {comparison}"
        if self.path_fields[0].null:
            sql += f" OR {columns[0]} IS NULL"
        return f"({sql})", (sorted(scope.visible.ids),)


class ScopedManager[Row: ScopedModel](models.Manager[Row]):
    def get_queryset(self) -> models.QuerySet[Row]:
        return super().get_queryset().filter(InVisibleDataset(self.model))


class ScopedModel(models.Model):
    """A model whose rows belong to the dataset at the lookup path `dataset_path`."""

    dataset_path: ClassVar[str] = "dataset"

    objects: ClassVar[ScopedManager[Self]] = ScopedManager()

    class Meta:
        abstract = True
