"""Combine a user's role and dataset memberships into a `Scope`."""

from django.apps import apps
from django.contrib.auth.models import AnonymousUser, User
from django.db.models import F, FilteredRelation, Q

from ftsite.accounts.roles import Role
from ftsite.scope import EMPTY_SCOPE, FULL_SCOPE, DatasetSet, Scope, set_scope


def load_scope(user: User | AnonymousUser | None) -> Scope:
    """Return the scope of `user`. None stands for a command, which is unrestricted.

    Only membership counts in a restricted dataset. In an open one, it adds to the user's role.
    """
    if user is None:
        return FULL_SCOPE
    if not isinstance(user, User) or not user.is_active:
        return EMPTY_SCOPE
    role = Role.from_user(user)
    if role is Role.ADMIN:
        return FULL_SCOPE
    # Looked up by name, because the datasets package depends on this one.
    datasets = apps.get_model("datasets", "Dataset")._base_manager.annotate(
        membership=FilteredRelation("memberships", condition=Q(memberships__user=user)),
        member_role=F("membership__role"),
    )
    rows = datasets.filter(Q(restricted=True) | Q(member_role__isnull=False)).values_list(
        "pk", "restricted", "member_role"
    )
    restricted_ids = frozenset(pk for pk, restricted, _ in rows if restricted)

    def select_datasets(member_roles: set[Role], includes_open: bool) -> DatasetSet:
        member_ids = frozenset(pk for pk, _, member_role in rows if member_role in member_roles)
        return DatasetSet(
            restricted_ids - member_ids if includes_open else member_ids, includes_open
        )

    return Scope(
        visible=select_datasets({Role.VIEWER, Role.EDITOR}, role is not Role.GUEST),
        editable=select_datasets({Role.EDITOR}, role is Role.EDITOR),
        user_id=user.pk,
    )


def activate_scope(user: User | AnonymousUser, required_role: Role) -> None:
    """Set the request's scope. A view that needs an editor finds only the editable datasets."""
    scope = load_scope(user)
    set_scope(scope if required_role is Role.VIEWER else scope.limit_to_editable())
