from django.apps import AppConfig
from django.db.models.signals import post_migrate


class AccountsConfig(AppConfig):
    name = "ftsite.accounts"

    def ready(self) -> None:
        from ftsite.accounts.roles import create_groups

        post_migrate.connect(create_groups, sender=self)
