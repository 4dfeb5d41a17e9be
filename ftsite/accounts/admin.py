"""Remove users and groups from the admin site; they are managed only on the People page."""

from django.contrib import admin
from django.contrib.auth.admin import GroupAdmin, UserAdmin  # noqa: F401  (registers both)
from django.contrib.auth.models import Group, User

admin.site.unregister([User, Group])
