"""Give every annotated image its history, and fix each annotated dataset's background choice.

Annotations that were replaced, but that a snapshot still references, become earlier versions.
"""

from django.db import migrations

CREATE_VERSIONS = """
WITH replaced AS (
    SELECT image.id AS image_id, entry.annotation_id, min(snapshot.created) AS created
    FROM datasets_snapshot AS snapshot
    CROSS JOIN unnest(snapshot.image_ids, snapshot.annotation_ids) AS entry(image_id, annotation_id)
    JOIN datasets_image AS image ON image.id = entry.image_id
    WHERE entry.annotation_id <> image.annotation_id
    GROUP BY image.id, entry.annotation_id
), history AS (
    SELECT image_id, annotation_id, created, false AS is_prediction, false AS is_current
    FROM replaced
    UNION ALL
    SELECT image.id, image.annotation_id, dataset.changed, image.split = 'predicted', true
    FROM datasets_image AS image
    JOIN datasets_dataset AS dataset ON dataset.id = image.dataset_id
    WHERE image.annotation_id IS NOT NULL
)
INSERT INTO datasets_annotationversion
    (image_id, number, annotation_id, is_prediction, source, description, created)
SELECT
    image_id,
    row_number() OVER (PARTITION BY image_id ORDER BY is_current, created, annotation_id),
    annotation_id,
    is_prediction,
    'import',
    'before versions were kept',
    max(created) OVER (PARTITION BY image_id ORDER BY is_current, created, annotation_id)
FROM history
"""
SET_CURRENT_VERSIONS = """
UPDATE datasets_image AS image
SET version = (SELECT max(number) FROM datasets_annotationversion WHERE image_id = image.id)
WHERE annotation_id IS NOT NULL
"""
FIX_BACKGROUND_CHOICES = """
UPDATE datasets_dataset SET background_decided = coverage > 0 OR NOT background_proposed
"""


class Migration(migrations.Migration):
    dependencies = [("datasets", "0002_history")]

    operations = [
        migrations.RunSQL(
            [CREATE_VERSIONS, SET_CURRENT_VERSIONS, FIX_BACKGROUND_CHOICES],
            reverse_sql="DELETE FROM datasets_annotationversion",
        )
    ]
