# Two nodes, each the other's standby, and one PostgreSQL. docs/deployment.md has the steps.
# The passwords go into URLs, so keep them to letters and digits.

x-exchange8: &exchange8
  image: exchange8
  pull_policy: never  # it is the one that you built
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-database: &database
  EXCHANGE8_DATABASE_URL: postgresql://exchange8_node:${NODE_PASSWORD:?set NODE_PASSWORD}@postgres/exchange8

x-node: &node
  <<: *exchange8
  command: serve --host 0.0.0.0 --port 8080 --peer 0.0.0.0:7800
  environment: *database
  depends_on:
    migrate: {condition: service_completed_successfully}
  healthcheck:
    test: [CMD, python, -I, /opt/exchange8/probe.py, ready]
    interval: 5s
    timeout: 5s
    start_period: 60s
  restart: unless-stopped
  stop_grace_period: 45s

services:
  postgres:
    image: postgres:16
    command: >-
      postgres -c max_connections=400 -c shared_buffers=512MB -c max_wal_size=4GB
      -c min_wal_size=1GB -c default_statistics_target=10
    environment:
      POSTGRES_PASSWORD: ${ADMIN_PASSWORD:?set ADMIN_PASSWORD}
    shm_size: 1gb  # a parallel query or vacuum can fail in Docker's 64 MB
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, which the image's own first start leaves off until it has finished.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, postgres]
      interval: 2s
      start_period: 60s
    restart: unless-stopped
    stop_grace_period: 60s

  migrate:
    <<: *exchange8
    command: [migrate]
    environment:
      <<: *database
      EXCHANGE8_ADMIN_DATABASE_URL: postgresql://postgres:${ADMIN_PASSWORD:?set ADMIN_PASSWORD}@postgres/postgres
    healthcheck: {disable: true}
    depends_on:
      postgres: {condition: service_healthy}

  one:
    <<: *node
    hostname: one
    ports: ["127.0.0.1:8081:8080"]
    volumes:
      - one:/var/lib/exchange8
      - issuer:/var/lib/exchange8/issuer
      - manifests:/var/lib/exchange8/manifests
      - providers:/var/lib/exchange8/providers
      - ${CONFIG_FOLDER:?set CONFIG_FOLDER}:/etc/exchange8:ro

  two:
    <<: *node
    hostname: two
    ports: ["127.0.0.1:8082:8080"]
    volumes:
      - two:/var/lib/exchange8
      - issuer:/var/lib/exchange8/issuer
      - manifests:/var/lib/exchange8/manifests
      - providers:/var/lib/exchange8/providers
      - ${CONFIG_FOLDER:?set CONFIG_FOLDER}:/etc/exchange8:ro

volumes:
  postgres: {}
  one: {}
  two: {}
  # These hold the two keys that nodes must share. The first node to need one makes it.
  issuer: {}
  manifests: {}
  # The record of files sent to the depository and the bank, so that a takeover repeats none.
  providers: {}
