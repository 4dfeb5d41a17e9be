import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from ftsite.error_messages import is_transient_error
from tests.loopback import serve_http


def get_s3_error(url):
    config = Config(retries={"total_max_attempts": 1}, proxies={})
    client = boto3.client(
        "s3",
        "local",
        endpoint_url=url,
        config=config,
        aws_access_key_id="a",
        aws_secret_access_key="b",
    )
    with pytest.raises((BotoCoreError, ClientError)) as raised:
        client.get_object(Bucket="bucket", Key="key")
    return raised.value


def test_s3_outage_is_transient_and_denial_is_not():
    statuses = iter([503, 403])
    with serve_http(lambda request: (next(statuses), {}, b"")) as url:
        assert is_transient_error(get_s3_error(url))
        assert not is_transient_error(get_s3_error(url))
    assert is_transient_error(get_s3_error(url))
