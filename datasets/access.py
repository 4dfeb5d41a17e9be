"""Restrict a dataset and manage its members. `ftsite.scope` enforces the result."""

from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import QuerySet

from datasets.models import Dataset, Membership
from datasets.selectors import lock_dataset
from datasets.services import validate_dataset_name
from ftsite.accounts.dataset_access import load_scope
from ftsite.accounts.roles import Role
from ftsite.accounts.services import update_editor_permissions
from ftsite.errors import UserError
from ftsite.scope import FULL_SCOPE, use_scope


def get_memberships(dataset: Dataset) -> QuerySet[Membership]:
    return dataset.memberships.select_related("user").order_by("user__username")


def create_restricted_dataset(name: str) -> Dataset:
    """Create an empty dataset, so that its first import is already restricted."""
    dataset, created = Dataset.objects.get_or_create(
        name=validate_dataset_name(name), defaults={"restricted": True}
    )
    if not created:
        raise UserError(f"A dataset named {dataset.name!r} already exists.")
    return dataset


def set_restricted(dataset: Dataset, restricted: bool) -> None:
    Dataset.objects.filter(pk=dataset.pk).update(restricted=restricted)
    dataset.restricted = restricted


@transaction.atomic
def set_member(dataset: Dataset, user: User, role: Role | None) -> None:
    """Make `user` a viewer or an editor of `dataset`. A `role` of None removes the member."""
    lock_dataset(dataset.pk)
    if role is None:
        dataset.memberships.filter(user=user).delete()
    else:
        Membership.objects.update_or_create(dataset=dataset, user=user, defaults={"role": role})
    update_editor_permissions(user)


@transaction.atomic
def replace_access(dataset: Dataset, restricted: bool, roles_by_user: dict[User, Role]) -> None:
    """Set `restricted`, and make the users in `roles_by_user` the only members."""
    set_restricted(dataset, restricted)
    for user in {row.user for row in get_memberships(dataset)} | roles_by_user.keys():
        set_member(dataset, user, roles_by_user.get(user))


@use_scope(FULL_SCOPE)
def find_import_target(
    user: User | None, name: str, dataset_id: int | None = None
) -> Dataset | None:
    """Return the dataset with `dataset_id` or else `name`, or None if the import creates it.

    Raises UserError if `user` may not edit or create it. The message does not tell which.
    """
    dataset = (
        Dataset.objects.filter(pk=dataset_id).first() if dataset_id else None
    ) or Dataset.objects.filter(name=name).first()
    check_import_target(user, name, dataset)
    return dataset


def check_import_target(user: User | None, name: str, dataset: Dataset | None) -> None:
    """Raise UserError unless `user` may edit `dataset` or, if it is None, create one."""
    scope = load_scope(user)
    if not (dataset.pk in scope.editable if dataset else scope.can_create_datasets):
        raise UserError(
            f"Cannot import into {name!r}: expected the name of a dataset that you can edit"
            + (", or another name for a new dataset." if scope.can_create_datasets else ".")
        )
