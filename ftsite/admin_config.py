"""Django's admin, with the apps' `admin` modules imported by the URLconf instead of at start-up."""

from typing import Any

from django.contrib import admin
from django.contrib.admin.apps import SimpleAdminConfig
from django.contrib.admin.checks import check_admin_app, check_dependencies
from django.core import checks
from django.http import HttpRequest


class AdminSite(admin.AdminSite):
    def get_log_entries(self, request: HttpRequest) -> Any:
        """List no recent actions, which would name datasets that the user has lost access to."""
        return super().get_log_entries(request).none()


class LazyAdminConfig(SimpleAdminConfig):
    """Commands and workers need no admin, whose modules import every file format."""

    default_site = "ftsite.admin_config.AdminSite"

    def ready(self) -> None:
        checks.register(check_dependencies, checks.Tags.admin)
        checks.register(_check_model_admins, checks.Tags.admin)


def _check_model_admins(**arguments: Any) -> Any:
    admin.autodiscover()
    return check_admin_app(**arguments)
