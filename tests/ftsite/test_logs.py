import logging

from ftsite.logs import RedactingFormatter, current_job_id


def test_formatter_adds_job_id_and_redacts_secrets():
    message = "redis://:p@ss@broker:6379/0 Bearer ft_abc /accounts/link/%s/ http://host:80/a"
    record = logging.LogRecord("x", logging.ERROR, "", 0, message, ("k" * 43,), None)
    context_token = current_job_id.set(7)
    line = RedactingFormatter().format(record)
    current_job_id.reset(context_token)

    assert line.endswith(
        "ERROR job=7 redis://:***@broker:6379/0 Bearer *** /accounts/link/*** http://host:80/a"
    )
