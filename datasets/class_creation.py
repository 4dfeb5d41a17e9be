"""Creation of classes and allocation of their ids. Callers hold the dataset's lock."""

from collections.abc import Iterable, Mapping, Sequence

from datasets.formats.class_names import IGNORE, normalize_name, sanitize_text
from datasets.formats.limits import check_limit
from datasets.models import Annotation, Dataset, ObjectClass
from datasets.scene import BACKGROUND, Kind

# Class ids are pixel values in 16-bit label maps, where 65,535 is reserved for unlabelled pixels.
MAX_CLASS_ID = 65_534
MAX_CLASSES = 10_000


def insert_classes(dataset: Dataset, new_rows: Sequence[ObjectClass]) -> None:
    """Save `new_rows`, allocating an id to each whose `number` is 0. The caller saves `dataset`."""
    used_ids = set(dataset.classes.values_list("number", flat=True))
    check_limit(len(used_ids) + len(new_rows), MAX_CLASSES, "class count")
    used_ids.update(row.number for row in new_rows)
    # New ids continue from the highest ever assigned, so a merged class's id is not reused.
    highest_id = max([dataset.last_class_number, *used_ids])
    unnumbered_rows = [row for row in new_rows if not row.number]
    first_id = highest_id + 1 if highest_id + len(unnumbered_rows) <= MAX_CLASS_ID else 1
    available_ids = (
        class_id for class_id in range(first_id, MAX_CLASS_ID + 1) if class_id not in used_ids
    )
    for row in unnumbered_rows:
        row.number = next(available_ids)
    dataset.last_class_number = max([highest_id, *(row.number for row in new_rows)])
    ObjectClass.objects.bulk_create(new_rows)


def create_classes(
    dataset: Dataset, names: Iterable[str], kinds: Mapping[str, Kind] | None = None
) -> list[ObjectClass]:
    """Create and return a class for each of `names` that is neither an alias nor reserved.

    A name without an entry in `kinds` is proposed as a thing.
    """
    kinds = kinds or {}
    known_aliases = {"", IGNORE, BACKGROUND}.union(
        *dataset.classes.values_list("aliases", flat=True)
    )
    new_rows = []
    for name in names:
        if (alias := normalize_name(name)) not in known_aliases:
            known_aliases.add(alias)
            new_rows.append(
                ObjectClass(
                    dataset=dataset,
                    number=0,
                    name=sanitize_text(name),
                    aliases=[alias],
                    kind=kinds.get(name, Kind.THING),
                    kind_proposed=name not in kinds,
                    kind_chosen=name in kinds,
                )
            )
    insert_classes(dataset, new_rows)
    return new_rows


def create_missing_classes(dataset: Dataset, annotation_ids: Iterable[str | None]) -> None:
    """Create the classes that restored annotations use and that undoing an import removed."""
    annotations = Annotation.objects.filter(pk__in=set(annotation_ids))
    labels = set().union(*annotations.values_list("label_counts", flat=True))
    create_classes(dataset, sorted(labels))
