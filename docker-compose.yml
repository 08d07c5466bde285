# docker compose up --build --scale worker=3
# It needs POSTGRES_PASSWORD and TURNLANE_OPERATOR_KEY in .env: see docs/running.md.
name: turnlane

x-role: &role
  build: .
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Further TURNLANE_* settings, and the keys of model servers.
  env_file: [{ path: .env, required: false }]
  environment:
    TURNLANE_DATABASE_URL: postgresql://postgres@postgres:5432/turnlane
    # Kept out of the URL, where a password with @ or / would need escaping.
    PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env}
    TURNLANE_REDIS_URL: redis://redis:6379/0
    TURNLANE_OPERATOR_KEY: ${TURNLANE_OPERATOR_KEY:?Set TURNLANE_OPERATOR_KEY in .env}
  volumes: ["./agents:/agents:ro"]
  restart: unless-stopped
  # Longer than a tool call may take, so that running calls can finish. An idle worker stops at once.
  stop_grace_period: 315s
  depends_on:
    migrate: { condition: service_completed_successfully }
    redis: { condition: service_healthy }

services:
  postgres:
    image: postgres:17
    user: postgres
    # By default a failed statement is logged with its values, and so with the text of messages.
    command: [postgres, --log_min_messages=log, --log_min_error_statement=panic, --max_connections=300]
    environment:
      POSTGRES_DB: turnlane
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    shm_size: 256m
    restart: unless-stopped
    healthcheck:
      # Over TCP: the image's first start briefly runs a server on the socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, postgres]
      interval: 2s
      retries: 30

  redis:
    image: redis:8
    user: redis
    # Redis holds nothing that PostgreSQL does not.
    command: [redis-server, --port, "6379", --save, "", --appendonly, "no"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, redis-cli, -p, "6379", ping]
      interval: 2s
      retries: 30

  migrate:
    <<: *role
    command: [turnlane, migrate]
    restart: "no"
    depends_on:
      postgres: { condition: service_healthy }

  web:
    <<: *role
    command: [turnlane, web, --host, 0.0.0.0, --port, "8750"]
    ports: ["${WEB_ADDRESS:-127.0.0.1:8750}:8750"]
    ulimits: { nofile: 65536 }
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8750/readyz')"]
      interval: 10s
      timeout: 5s
      start_period: 30s

  worker:
    <<: *role
    command: [turnlane, worker]
    healthcheck:
      test: [CMD, turnlane, worker, --health]
      interval: 30s
      timeout: 15s
      start_period: 30s

volumes:
  postgres:
