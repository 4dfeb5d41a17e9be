from typing import Any

from django.contrib.auth.models import User
from rest_framework import generics, parsers, serializers

from datasets import access
from datasets.models import MEMBER_ROLE_CHOICES, Dataset
from ftsite.accounts.roles import Role


class MemberSerializer(serializers.Serializer):
    user = serializers.SlugRelatedField("username", queryset=User.objects.all())
    role = serializers.ChoiceField(MEMBER_ROLE_CHOICES)


class AccessSerializer(serializers.Serializer):
    restricted = serializers.BooleanField(help_text="Only its members and admins have access.")
    members = MemberSerializer(many=True)

    def validate_members(self, members: list[dict[str, Any]]) -> dict[User, Role]:
        roles_by_user = {member["user"]: Role(member["role"]) for member in members}
        if len(roles_by_user) < len(members):
            raise serializers.ValidationError("A user is listed twice, expected one role for each.")
        return roles_by_user

    def to_representation(self, instance: Dataset) -> dict[str, Any]:
        members = access.get_memberships(instance)
        return super().to_representation({"restricted": instance.restricted, "members": members})

    def update(self, instance: Dataset, validated_data: dict[str, Any]) -> Dataset:
        access.replace_access(instance, validated_data["restricted"], validated_data["members"])
        return instance


class AccessView(generics.RetrieveUpdateAPIView):
    """Whether a dataset is restricted, and all its members. Needs the admin role."""

    queryset = Dataset.objects.all()
    serializer_class = AccessSerializer
    required_role = Role.ADMIN
    http_method_names = ["get", "put", "head", "options"]
    # A form without the `restricted` field would mean false, and open the dataset.
    parser_classes = [parsers.JSONParser]
