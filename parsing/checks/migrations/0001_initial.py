import django.contrib.postgres.fields
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("datasets", "0003_first_versions"),
    ]

    operations = [
        migrations.CreateModel(
            name="PhotoEmbedding",
            fields=[
                (
                    "sha256",
                    models.CharField(
                        db_collation="C", max_length=64, primary_key=True, serialize=False
                    ),
                ),
                ("vector", models.BinaryField()),
                ("signature", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="LabelCheck",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("image_count", models.PositiveIntegerField()),
                ("completed", models.DateTimeField(auto_now=True)),
                (
                    "dataset",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="label_check",
                        to="datasets.dataset",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Finding",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("wrong_class", "wrong_class"),
                            ("near_duplicate", "near_duplicate"),
                            ("doubled_shape", "doubled_shape"),
                            ("conflicting_classes", "conflicting_classes"),
                            ("missed_object", "missed_object"),
                            ("wrong_order", "wrong_order"),
                        ],
                        max_length=20,
                    ),
                ),
                (
                    "score",
                    models.FloatField(help_text="From 0 to 1. Ranks the findings of one kind."),
                ),
                (
                    "annotation_digest",
                    models.CharField(blank=True, db_collation="C", max_length=32),
                ),
                (
                    "object_indices",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.PositiveIntegerField(),
                        default=list,
                        help_text="In the annotation, back to front.",
                    ),
                ),
                (
                    "labels",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.TextField(),
                        default=list,
                        help_text="Those objects' labels.",
                    ),
                ),
                ("predicted_label", models.TextField(blank=True)),
                (
                    "bbox",
                    django.contrib.postgres.fields.ArrayField(
                        base_field=models.PositiveIntegerField(),
                        help_text="x, y, width, height of a missed object.",
                        null=True,
                    ),
                ),
                (
                    "dismissed",
                    models.BooleanField(
                        default=False, help_text="An editor marked it as no mistake."
                    ),
                ),
                (
                    "image",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="findings",
                        to="datasets.image",
                    ),
                ),
                (
                    "other_image",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="datasets.image",
                    ),
                ),
                (
                    "label_check",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="findings",
                        to="checks.labelcheck",
                    ),
                ),
            ],
        ),
    ]
