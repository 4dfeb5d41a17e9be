import django.contrib.postgres.fields
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("datasets", "0003_first_versions"),
        ("jobs", "0004_transfer_queue_and_schedule"),
        ("parsing", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="ParseRendering",
            fields=[
                (
                    "parse",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="parsing.parse",
                    ),
                ),
                ("preview", models.BinaryField()),
                ("overlay", models.BinaryField()),
            ],
        ),
        migrations.RemoveConstraint(
            model_name="parse",
            name="one_batch_parse_a_photo",
        ),
        migrations.AddField(
            model_name="batchparse",
            name="masks",
            field=models.CharField(default="amodal", max_length=10),
        ),
        migrations.AddField(
            model_name="batchparse",
            name="polygons",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="batchparse",
            name="sam",
            field=models.CharField(blank=True, max_length=4),
        ),
        migrations.AddField(
            model_name="evaluatedimage",
            name="measures",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="evaluation",
            name="excluded_image_ids",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.BigIntegerField(), default=list
            ),
        ),
        migrations.AddField(
            model_name="parse",
            name="changes",
            field=models.JSONField(
                default=dict, help_text="The settings that override the model's."
            ),
        ),
        migrations.AddField(
            model_name="parse",
            name="options",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="trainedmodel",
            name="amodal",
            field=models.BooleanField(default=True, help_text="Its masks are amodal by default."),
        ),
        migrations.AddField(
            model_name="trainedmodel",
            name="baseline",
            field=models.ForeignKey(
                help_text="The model it was updated from, or else the one active when it was trained.",
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="parsing.trainedmodel",
            ),
        ),
        migrations.AddField(
            model_name="trainedmodel",
            name="imported",
            field=models.BooleanField(default=False, help_text="Imported from a model file."),
        ),
        migrations.AddField(
            model_name="trainedmodel",
            name="owner",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddConstraint(
            model_name="parse",
            constraint=models.UniqueConstraint(
                condition=models.Q(("origin", "batch")),
                fields=("model", "sha256", "image", "changes"),
                name="one_batch_parse_a_photo",
                nulls_distinct=False,
            ),
        ),
    ]
