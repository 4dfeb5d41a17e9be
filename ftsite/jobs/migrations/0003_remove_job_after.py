from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0002_queue"),
    ]

    operations = [
        migrations.RemoveField(model_name="job", name="after"),
        migrations.AlterField(
            model_name="job",
            name="uses",
            field=models.JSONField(
                default=list, help_text='Resources that the job depends on, such as "dataset:3".'
            ),
        ),
        migrations.AlterField(
            model_name="batch",
            name="stage",
            field=models.IntegerField(
                help_text="Index of the stage in the plan, or -1 for the clean-up."
            ),
        ),
        migrations.AlterField(
            model_name="batch",
            name="share",
            field=models.FloatField(default=0, help_text="Completed fraction, from 0 to 1."),
        ),
    ]
