from typing import Any

from django import forms
from django.contrib.auth.forms import AuthenticationForm, UsernameField
from django.contrib.auth.models import User

from ftsite.accounts import services
from ftsite.accounts.roles import Role


class SignInForm(AuthenticationForm):
    def clean(self) -> dict[str, Any]:
        if self.errors:
            return self.cleaned_data
        assert self.request
        username = self.cleaned_data["username"]
        if not services.record_sign_in_attempt(username, self.request.META["REMOTE_ADDR"]):
            minutes = services.ATTEMPT_WINDOW.seconds // 60
            raise forms.ValidationError(
                f"Too many wrong passwords. Wait {minutes} minutes, or ask an admin for a link.",
                code="too_many",
            )
        cleaned_data = super().clean()
        services.clear_sign_in_attempts(username)
        return cleaned_data


class TokenForm(forms.Form):
    name = forms.CharField(label="What it is for", max_length=100)


class RoleForm(forms.Form):
    role = forms.TypedChoiceField(choices=Role.choices, coerce=Role, initial=Role.VIEWER)


class InvitationForm(RoleForm):
    username = UsernameField(max_length=150, validators=[User.username_validator])

    field_order = ["username", "role"]

    def clean_username(self) -> str:
        username = self.cleaned_data["username"]
        if User.objects.filter(username__iexact=username).exists():
            raise forms.ValidationError("That name is taken.")
        return username
