from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("parsing", "0004_restart_unfinished_jobs")]

    operations = [
        migrations.AddField(
            model_name="trainedmodel",
            name="derived_mask_count",
            field=models.PositiveIntegerField(
                default=0, help_text="Training masks that SAM derived from box annotations."
            ),
        ),
    ]
