"""Django's settings. Everything that an operator can configure is an environment variable."""

import os
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import dj_database_url
from django.http.request import split_domain_port
from django.utils.csp import CSP

from ftsite import environment
from ftsite.data_directory import DataDirectory
from ftsite.errors import UserError

BASE_DIR = Path(__file__).resolve().parent.parent
_data_directory = DataDirectory.from_environment()
FT_HOME = _data_directory.root

INSTALLED_APPS = [
    "ftsite",
    "ftsite.jobs",
    "ftsite.accounts",
    "ftsite.api",
    "ftsite.webhooks",
    "datasets",
    "parsing",
    "parsing.dashboard",
    "parsing.review",
    "parsing.checks",
    "parsing.integrations",
    "ftsite.admin_config.LazyAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.postgres",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "drf_spectacular",
    "drf_spectacular_sidecar",
]

MIDDLEWARE = [
    "ftsite.health.intercept_health_checks",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.middleware.csp.ContentSecurityPolicyMiddleware",
    "ftsite.accounts.middleware.PrivateCacheMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "ftsite.accounts.middleware.RoleMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "ftsite.error_pages.MethodNotAllowedMiddleware",
]

ROOT_URLCONF = "ftsite.urls"
TIME_ZONE = "UTC"
USE_I18N = False

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # The wheel has this directory as ftsite/templates, where APP_DIRS finds it.
        "DIRS": [BASE_DIR / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    },
]

# Static files are served directly from the packages, so `collectstatic` is unnecessary.
STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True
STATICFILES_DIRS = [("plotly", str(distribution("plotly").locate_file("plotly/package_data")))]

# Security

DEBUG = False
SECRET_KEY = os.environ.get("FT_SECRET_KEY") or _data_directory.load_secret_key()
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]", *environment.read_list("FT_ALLOWED_HOSTS")]
MAX_UPLOAD_BYTES = environment.read_positive_int("FT_MAX_UPLOAD_GB", 20) * 2**30

SECURE_CSP = {
    "default-src": [CSP.SELF],
    # Plotly and Swagger UI write style attributes, and draw through data: and blob: images.
    "style-src": [CSP.SELF, CSP.UNSAFE_INLINE],
    "img-src": [CSP.SELF, "data:", "blob:"],
    "object-src": [CSP.NONE],
    "base-uri": [CSP.NONE],
    "form-action": [CSP.SELF],
    "frame-ancestors": [CSP.NONE],
}

CSRF_FAILURE_VIEW = "ftsite.error_pages.show_csrf_failure"
LOGIN_URL = "accounts:sign-in"
LOGIN_REDIRECT_URL = "/"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{rule}Validator"}
    for rule in ("MinimumLength", "CommonPassword", "NumericPassword", "UserAttributeSimilarity")
]

# The public URL, if it differs from the address that the server listens on.
FT_URL = environment.read_origin("FT_URL")
if FT_URL:
    ALLOWED_HOSTS.append(split_domain_port(FT_URL.partition("://")[2])[0])
    CSRF_TRUSTED_ORIGINS = [FT_URL]
if FT_URL.startswith("https:"):
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

# Database

_database: dict[str, Any] = {
    "ENGINE": "django.db.backends.postgresql",
    "HOST": str(_data_directory.sockets),
    "PORT": 5432,
    "NAME": "postgres",
    "USER": "postgres",
}
if _database_url := os.environ.get("DATABASE_URL"):
    try:
        if not _database_url.startswith(("postgres://", "postgresql://")):
            raise ValueError
        _database = dict(dj_database_url.parse(_database_url))
    except ValueError:
        raise UserError(
            "DATABASE_URL must have the form postgresql://USER:PASSWORD@HOST:PORT/NAME, with any "
            "special character in the password percent-encoded."
        ) from None
_database["OPTIONS"] = {"connect_timeout": 10, **_database.get("OPTIONS", {})}
DATABASES = {"default": _database | {"CONN_MAX_AGE": None, "CONN_HEALTH_CHECKS": True}}

# Files

_file_storage: dict[str, Any] = {
    "BACKEND": "ftsite.storage.AtomicFileSystemStorage",
    "OPTIONS": {"location": _data_directory.files},
}
if _bucket := os.environ.get("FT_S3_BUCKET"):
    _file_storage = {
        "BACKEND": "storages.backends.s3.S3Storage",
        "OPTIONS": {
            "bucket_name": _bucket,
            "endpoint_url": os.environ.get("FT_S3_ENDPOINT") or None,
            "max_memory_size": 64 * 2**20,
        },
    }
STORAGES = {
    "default": _file_storage,
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
}
FT_CACHE_BYTES = environment.read_positive_int("FT_CACHE_GB", 20) * 2**30

# Jobs

CELERY_BROKER_URL = (
    os.environ.get("CELERY_BROKER_URL") or f"redis+socket://{_data_directory.broker_socket}"
)
FT_WORKERS_ARE_LOCAL = not os.environ.get("CELERY_BROKER_URL")
FT_MAX_QUEUE = environment.read_positive_int("FT_MAX_QUEUE", 2000)

# API

FT_MAX_RATE = environment.read_positive_int("FT_MAX_RATE", 3000)
REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "ftsite.api.access.BearerAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": [
        "ftsite.api.access.HasRole",
        "ftsite.api.unknown_fields.HasNoUnknownFields",
    ],
    "DEFAULT_THROTTLE_CLASSES": ["ftsite.api.access.WriteRateThrottle"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "ftsite.api.negotiation.IgnoreAcceptNegotiation",
    "DEFAULT_PAGINATION_CLASS": "ftsite.api.pagination.DefaultPagination",
    "DEFAULT_FILTER_BACKENDS": ["django_filters.rest_framework.DjangoFilterBackend"],
    "DEFAULT_SCHEMA_CLASS": "ftsite.api.schema.ErrorAwareSchema",
    "EXCEPTION_HANDLER": "ftsite.api.errors.handle_exception",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Finding Things",
    "VERSION": "1",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "COMPONENT_SPLIT_REQUEST": True,
    # Enums stay inline, so that fields with the same name can have different choices.
    "POSTPROCESSING_HOOKS": [],
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_PERMISSIONS": ["ftsite.api.access.HasRole"],
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "SWAGGER_UI_SETTINGS": {"deepLinking": True, "tryItOutEnabled": True, "validatorUrl": None},
}

# Logs

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"()": "ftsite.logs.RedactingFormatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "ftsite.jobs": {"level": "INFO"},
        "django": {"level": "WARNING"},
        # 4xx responses are client errors, and their paths may contain sign-in tokens.
        "django.request": {"level": "ERROR"},
        "waitress.queue": {"level": "ERROR"},
    },
}
