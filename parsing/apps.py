from django.apps import AppConfig
from django.db.models.signals import pre_delete


class ParsingConfig(AppConfig):
    name = "parsing"

    def ready(self) -> None:
        from parsing import files
        from parsing.models import TrainedModel

        pre_delete.connect(files.delete_model_files, TrainedModel)
