# A worker, a gateway, a broker and a database on one machine. docs/install.md has the steps.

x-sandq: &sandq
  image: sandq
  build:
    context: ../..
    dockerfile: config/docker/Dockerfile
    args:
      BASE: ${SANDQ_BASE:-debian:13-slim}
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  depends_on:
    broker: { condition: service_healthy }
    database: { condition: service_healthy }

x-servers: &servers
  SANDQ_AMQP_URL: amqp://sandq:${BROKER_PASSWORD:?set it in .env}@broker
  SANDQ_DATABASE_URL: postgresql://sandq:${DATABASE_PASSWORD:?set it in .env}@database/sandq

services:
  worker:
    <<: *sandq
    command: [worker]
    environment: *servers
    # Jobs run beside the worker, on the host's engine. Whoever holds this socket is root there.
    volumes: ["/var/run/docker.sock:/var/run/docker.sock"]
    group_add: ["${DOCKER_GID:?set it in .env}"]
    # Longer than sessions.drain_grace_s and worker.drain_timeout_s together.
    stop_grace_period: 690s

  gateway:
    <<: *sandq
    command: [gateway, --listen, "0.0.0.0:8080"]
    environment:
      <<: *servers
      SANDQ_API_KEY: ${SANDQ_API_KEY:?set it in .env}
      # Optional: a second key, which may also read the audit.
      SANDQ_AUDIT_KEY: ${SANDQ_AUDIT_KEY:-}
    ports: ["127.0.0.1:8080:8080"]
    # Longer than gateway.drain_timeout_s.
    stop_grace_period: 90s

  broker:
    image: rabbitmq:4.2
    # RabbitMQ files its data under the host's name.
    hostname: broker
    environment:
      RABBITMQ_DEFAULT_USER: sandq
      RABBITMQ_DEFAULT_PASS: ${BROKER_PASSWORD}
    volumes: ["broker:/var/lib/rabbitmq"]
    restart: unless-stopped
    healthcheck:
      # Not rabbitmq-diagnostics: run as root, it can write a cookie that the server may not read.
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/5672"]
      interval: 5s
      start_period: 120s

  database:
    image: postgres:18
    environment:
      POSTGRES_USER: sandq
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD}
    volumes: ["database:/var/lib/postgresql"]
    restart: unless-stopped
    healthcheck:
      # Over TCP, which stays closed while the database is first being set up.
      test: [CMD, pg_isready, --quiet, --host=127.0.0.1, --username=sandq]
      interval: 5s
      start_period: 120s

volumes:
  broker:
  database:
