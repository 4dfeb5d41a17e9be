"""Merging of imported classes with a dataset's existing classes."""

from collections.abc import Sequence

from datasets.class_creation import MAX_CLASS_ID, insert_classes
from datasets.formats.class_names import NamedClass, normalize_name
from datasets.formats.kind_inference import KindStatistics
from datasets.models import Dataset, ImportRecord, ObjectClass
from datasets.scene import Kind


def serialize_class(named_class: NamedClass) -> dict:
    """Return the JSON form in which `Import.survey` stores a class."""
    return {
        "name": named_class.name,
        "id": named_class.id,
        "kind": named_class.kind,
        "listed": named_class.listed,
        "ignored": named_class.ignored,
    }


def deserialize_class(data: dict) -> NamedClass:
    kind = Kind(data["kind"]) if data["kind"] else None
    return NamedClass(data["name"], data["id"], kind, data["listed"], data.get("ignored", False))


def add_classes(
    dataset: Dataset,
    imported_classes: Sequence[NamedClass],
    kind_statistics: KindStatistics,
    record: ImportRecord,
) -> list[str]:
    """Create the classes that `dataset` lacks, and update the kinds of existing classes.

    The changes are noted in `record`. Return the names of the new classes whose id in the
    source files could not be used.
    """
    existing_rows = list(dataset.classes.all())
    rows_by_alias = {alias: row for row in existing_rows for alias in row.aliases}
    used_ids = {row.number for row in existing_rows}
    new_rows, renumbered_names = [], []
    for imported in imported_classes:
        alias = normalize_name(imported.name)
        if row := rows_by_alias.get(alias):
            # The kind stated for a merged class does not apply to the target of the merge.
            if alias == row.aliases[0] and not row.kind_chosen:
                previous_kind = [row.kind, row.kind_proposed]
                _assign_kind(row, imported.kind, kind_statistics)
                if [row.kind, row.kind_proposed] != previous_kind:
                    record.previous_kinds[row.pk] = previous_kind
                    row.save(update_fields=["kind", "kind_proposed"])
        elif imported.listed or alias in kind_statistics.totals:
            row = ObjectClass(
                dataset=dataset,
                name=imported.name,
                aliases=[alias],
                number=0,
                ignored=imported.ignored,
            )
            _assign_kind(row, imported.kind, kind_statistics)
            new_rows.append(row)
            if imported.id and 0 < imported.id <= MAX_CLASS_ID and imported.id not in used_ids:
                row.number = imported.id
                used_ids.add(row.number)
            elif imported.id is not None:
                renumbered_names.append(row.name)

    insert_classes(dataset, new_rows)
    record.created_class_ids = [row.pk for row in new_rows]
    return renumbered_names


def _assign_kind(row: ObjectClass, stated_kind: Kind | None, statistics: KindStatistics) -> None:
    """Use `stated_kind`, or infer the kind from the first import with objects of the class."""
    if stated_kind:
        row.kind, row.kind_proposed = stated_kind, False
    elif row.kind_proposed and not row.object_count:
        row.kind = statistics.infer_kind(row.aliases[0])
