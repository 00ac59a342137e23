name: backscroll

x-backscroll: &backscroll
  build: .
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  env_file:
    - path: .env
      required: false
  environment:
    DATABASE_URL: postgresql://backscroll@database/backscroll
    # Outside the URL, where no character needs escaping.
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env to a password of your own}
    BOT_TOKEN:
    PUBLIC_URL:
    # These hold inside the container, whatever .env says for running outside it.
    BACKSCROLL_HOME: /data
    LISTEN_HOST: 0.0.0.0
    LISTEN_PORT: 8080
    METRICS_HOST: 0.0.0.0
    METRICS_PORT: 9090
  # Where a model server on the host is found.
  extra_hosts: ["host.docker.internal:host-gateway"]
  volumes:
    - data:/data
    - models:/models
  # Docker's default keeps a log for ever.
  logging: &logging
    driver: local

services:
  database:
    image: pgvector/pgvector:pg18
    restart: unless-stopped
    # Failed statements stay out of the log, because they quote messages.
    command: >-
      postgres -c shared_buffers=256MB -c work_mem=32MB -c maintenance_work_mem=512MB -c max_wal_size=2GB
      -c random_page_cost=1.1 -c io_method=sync
      -c log_min_messages=log -c log_min_error_statement=panic -c log_error_verbosity=terse
    shm_size: 1gb
    stop_grace_period: 2m
    environment:
      POSTGRES_USER: backscroll
      POSTGRES_PASSWORD: *password
      POSTGRES_INITDB_ARGS: --encoding=UTF8 --locale-provider=builtin --builtin-locale=C.UTF-8
    volumes:
      - database:/var/lib/postgresql
    logging: *logging
    healthcheck:
      # Over TCP, because on the first start a temporary server answers on the socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=backscroll]
      interval: 5s
      start_period: 5m

  migrate:
    <<: *backscroll
    command: [migrate]
    depends_on:
      database:
        condition: service_healthy

  bot:
    <<: *backscroll
    command: [run]
    restart: unless-stopped
    stop_grace_period: 30s
    depends_on:
      migrate:
        condition: service_completed_successfully
    healthcheck:
      test:
        - CMD
        - python
        - -c
        # Not through a proxy that the environment may name.
        - from urllib.request import *; build_opener(ProxyHandler({})).open("http://127.0.0.1:9090/healthz")
      interval: 15s
      timeout: 10s
      # The first start downloads the models.
      start_period: 20m

  https:
    profiles: [https]
    image: caddy:2
    restart: unless-stopped
    environment:
      PUBLIC_URL:
    # Checked here, because Compose would demand a required variable even without the profile.
    command:
      - sh
      - -c
      - exec caddy reverse-proxy --from "$${PUBLIC_URL:?set it in .env, as https://bot.example.org}" --to bot:8080
    ports: ["80:80", "443:443"]
    volumes:
      - certificates:/data
    logging: *logging

volumes:
  database:
  data:
  models:
  certificates:
