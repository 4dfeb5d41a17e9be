"""Fill the new columns of existing rows, and make `images_digest` independent of class names."""

from typing import Any

from django.db import migrations

from datasets.class_mapping import ClassMapping
from parsing.class_resolution import compute_images_digest
from parsing.engine.metrics import Tally


def backfill_models(apps: Any, schema_editor: Any) -> None:
    for model in apps.get_model("parsing", "TrainedModel").objects.select_related("job"):
        model.baseline_id, model.owner_id = model.previous_id, model.job and model.job.owner_id
        model.save(update_fields=["baseline", "owner"])


def backfill_evaluations(apps: Any, schema_editor: Any) -> None:
    annotations = apps.get_model("datasets", "Annotation")._base_manager
    parses = apps.get_model("parsing", "Parse")._base_manager
    evaluated_images = apps.get_model("parsing", "EvaluatedImage")._base_manager
    for evaluation in apps.get_model("parsing", "Evaluation")._base_manager.iterator():
        rows = list(evaluated_images.filter(evaluation=evaluation).only("tally"))
        for row in rows:
            row.measures = Tally.from_json(row.tally).measures()
        evaluated_images.bulk_update(rows, ["measures"], batch_size=500)
        evaluation_parses = parses.filter(evaluated__evaluation=evaluation)
        evaluation_parses.update(changes=evaluation.changes)

        snapshot = evaluation.snapshot
        annotation_ids = dict(zip(snapshot.image_ids, snapshot.annotation_ids, strict=True))
        labels = dict(
            annotations.filter(pk__in=snapshot.annotation_ids).values_list("pk", "label_counts")
        )
        images = [
            (sha256, annotation_ids[image_id], labels[annotation_ids[image_id]])
            for image_id, sha256 in evaluation_parses.values_list("image", "sha256")
        ]
        mapping = ClassMapping.from_json(snapshot.vocabulary)
        evaluation.images_digest = compute_images_digest(mapping, images)
        evaluation.save(update_fields=["images_digest"])


class Migration(migrations.Migration):
    dependencies = [("parsing", "0002_comparisons_and_options")]

    operations = [
        migrations.RunPython(backfill_models, migrations.RunPython.noop),
        migrations.RunPython(backfill_evaluations, migrations.RunPython.noop),
    ]
