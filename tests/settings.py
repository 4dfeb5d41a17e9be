"""The product's settings, with a temporary data directory for this test run and its workers."""

import os
import tempfile

# Each pytest-xdist runner gets its own data directory and core. torch's threads busy-wait for each
# other, so two runners that shared cores would be slower than one.
if os.environ.get("FT_TEST_RUNNER") != (runner := os.environ.get("PYTEST_XDIST_WORKER", "main")):
    os.environ["FT_TEST_RUNNER"] = runner
    if runner != "main":
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, [cores[int(runner.removeprefix("gw")) % len(cores)]])
    for name in list(os.environ):
        is_setting = name.startswith("FT_") and not name.startswith(("FT_TEST_", "FT_SERVER_BIN"))
        if is_setting or name in ("DATABASE_URL", "CELERY_BROKER_URL"):
            del os.environ[name]
    os.environ["FT_HOME"] = os.environ["FT_TEST_HOME"] = tempfile.mkdtemp(prefix="findthings-test-")

from ftsite.settings import *  # noqa: F403
from ftsite.settings import INSTALLED_APPS

INSTALLED_APPS.append("tests.fake_app")
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
