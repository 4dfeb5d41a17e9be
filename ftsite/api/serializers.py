from rest_framework import serializers

from ftsite.jobs.models import Job


class TimingSerializer(serializers.Serializer):
    stage = serializers.CharField()
    seconds = serializers.FloatField()
    peak_memory = serializers.IntegerField(help_text="Peak RSS of any one worker, in bytes.")


class JobSerializer(serializers.ModelSerializer):
    url = serializers.HyperlinkedIdentityField("job-detail")
    owner = serializers.CharField(source="owner.username", allow_null=True, read_only=True)
    timings = TimingSerializer(many=True)

    class Meta:
        model = Job
        fields = [
            "id",
            "url",
            "kind",
            "title",
            "owner",
            "status",
            "stage",
            "progress",
            "seconds_left",
            "result",
            "error",
            "timings",
            "created_at",
            "started_at",
            "ended_at",
        ]
        read_only_fields = fields
