# POSTGRES_PASSWORD=... docker compose -f docker/compose.yaml up --detach --wait
# docs/operating.md describes the variables.
name: findthings

x-findthings: &findthings
  # With no `image`, each service gets its own tag. Building one tag twice at once fails.
  build:
    context: ..
    dockerfile: docker/Dockerfile
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    DATABASE_URL: postgresql://findthings@postgres/findthings
    # Apart from the URL, so that it may hold any character.
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?choose a password for the database}
    CELERY_BROKER_URL: redis://valkey/0
    # Those with no value are passed on if they are set.
    FT_URL:
    FT_ALLOWED_HOSTS:
    FT_SECRET_KEY:
    FT_WORKERS:
    FT_CACHE_GB:
    FT_MAX_QUEUE:
    FT_MAX_RATE:
    FT_MAX_UPLOAD_GB:
    FT_DEVICE:
    FT_S3_BUCKET:
    FT_S3_ENDPOINT:
    AWS_ACCESS_KEY_ID:
    AWS_SECRET_ACCESS_KEY:
    AWS_DEFAULT_REGION:
    HF_TOKEN:
    HF_ENDPOINT:
    HF_HUB_OFFLINE:
    HF_HUB_DISABLE_XET:
    HF_HUB_DOWNLOAD_TIMEOUT:
    HF_HUB_ETAG_TIMEOUT:
  volumes:
    - data:/data
    - encoders:/home/findthings/.cache
  depends_on:
    postgres: {condition: service_healthy}
    valkey: {condition: service_healthy}

services:
  web:
    <<: *findthings
    ports: ["${FT_LISTEN:-127.0.0.1:8000}:8000"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:8000/healthz")
      interval: 10s
      timeout: 5s
      start_period: 2m

  worker:
    <<: *findthings
    command: [worker]
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, findthings, health, --connections-only]
      interval: 1m
      timeout: 30s
      start_period: 2m

  postgres:
    image: postgres:17
    restart: unless-stopped
    command: [postgres, -c, max_connections=200, -c, shared_buffers=256MB, -c, work_mem=32MB, -c, jit=off]
    shm_size: 512mb
    environment:
      POSTGRES_USER: findthings
      POSTGRES_PASSWORD: *password
      POSTGRES_INITDB_ARGS: --locale-provider=builtin --builtin-locale=C.UTF-8
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the server that the first start runs for a moment has only a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, findthings]
      interval: 5s
      start_period: 1m

  valkey:
    image: valkey/valkey:8
    restart: unless-stopped
    # Nothing is saved: the queues are restored from the database.
    command: [valkey-server, --save, ""]
    healthcheck:
      test: [CMD, valkey-cli, ping]
      interval: 5s

volumes:
  data:
  database:
  encoders:
