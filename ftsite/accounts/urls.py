from django.contrib.auth.views import LogoutView
from django.urls import path

from ftsite.accounts.roles import Role, require_role
from ftsite.accounts.views import login, tokens, users

require_viewer = require_role(Role.VIEWER)

app_name = "accounts"
urlpatterns = [
    path("sign-in/", login.SignInView.as_view(), name="sign-in"),
    path(
        "sign-out/",
        require_viewer(LogoutView.as_view(next_page="accounts:sign-in")),
        name="sign-out",
    ),
    path("link/<uidb64>/<token>/", login.sign_in_with_link, name="link"),
    path("join/<uidb64>/<token>/", login.AcceptInvitationView.as_view(), name="join"),
    path("password/", require_viewer(login.ChangePasswordView.as_view()), name="password"),
    path("tokens/", tokens.manage_tokens, name="tokens"),
    path("tokens/<int:pk>/revoke/", tokens.revoke_token, name="revoke"),
    path("people/", users.manage_users, name="people"),
    path("people/<int:pk>/invite/", users.reinvite_user, name="invite"),
    path("people/<int:pk>/role/", users.change_role, name="role"),
    path("people/<int:pk>/shut/", users.deactivate_user, name="shut"),
]
