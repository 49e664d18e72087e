# Three ClickHouse replicas, Keeper, Redis, and two weirs behind HAProxy on one machine,
# to try weir out.
#
#   export CLICKHOUSE_PASSWORD=... WEIR_ADMIN_TOKEN=...
#   docker compose -f deploy/compose/compose.yaml up --build

x-password: &password ${CLICKHOUSE_PASSWORD:?choose a password for the user default}

x-replica: &replica
  image: clickhouse/clickhouse-server:25.3
  depends_on: [keeper]
  ulimits:
    nofile: 262144
  healthcheck:
    # It passes once the server has a Keeper session.
    test:
      - CMD-SHELL
      - >-
        clickhouse-client --host "$$REPLICA" --password "$$CLICKHOUSE_PASSWORD"
        --query "SELECT count() FROM system.zookeeper WHERE path = '/'"
    interval: 2s
    retries: 60

x-weir: &weir
  build:
    context: ../..
    dockerfile: deploy/Dockerfile
  command: [serve, --config, /etc/weir/weir.toml]
  environment:
    WEIR_PASSWORD: *password
    WEIR_ADMIN_TOKEN: ${WEIR_ADMIN_TOKEN:?choose a token for the admin routes}
  volumes:
    - ./weir.toml:/etc/weir/weir.toml:ro
  depends_on:
    redis: {condition: service_started}
    schema: {condition: service_completed_successfully}
  read_only: true
  cap_drop: [ALL]
  restart: unless-stopped
  # weir takes up to 25 s to deliver what it holds.
  stop_grace_period: 30s

services:
  balancer:
    image: haproxy:2.8
    command: [haproxy, -db, -f, /etc/haproxy.cfg]
    ports:
      - 127.0.0.1:8124:8124
      - 127.0.0.1:9001:9001
      - 127.0.0.1:9364:9364
    volumes:
      - ./haproxy.cfg:/etc/haproxy.cfg:ro
    depends_on: [weir-1, weir-2]

  # Either can be removed at any time: the other adopts its rows from Redis.
  weir-1: *weir
  weir-2: *weir

  redis:
    image: redis:7.2
    command: [redis-server, --appendonly, "yes", --maxmemory, 1gb, --maxmemory-policy, volatile-lru]
    volumes:
      - redis:/data

  keeper:
    image: clickhouse/clickhouse-keeper:25.3
    volumes:
      - ./keeper.xml:/etc/clickhouse-keeper/keeper_config.xml:ro
      - keeper:/var/lib/clickhouse

  clickhouse-1:
    <<: *replica
    hostname: clickhouse-1
    environment: {REPLICA: clickhouse-1, CLICKHOUSE_PASSWORD: *password}
    volumes:
      - &replication ./clickhouse.xml:/etc/clickhouse-server/config.d/replication.xml:ro
      - clickhouse-1:/var/lib/clickhouse

  clickhouse-2:
    <<: *replica
    hostname: clickhouse-2
    environment: {REPLICA: clickhouse-2, CLICKHOUSE_PASSWORD: *password}
    volumes:
      - *replication
      - clickhouse-2:/var/lib/clickhouse

  clickhouse-3:
    <<: *replica
    hostname: clickhouse-3
    environment: {REPLICA: clickhouse-3, CLICKHOUSE_PASSWORD: *password}
    volumes:
      - *replication
      - clickhouse-3:/var/lib/clickhouse

  schema:
    image: clickhouse/clickhouse-server:25.3
    environment: {CLICKHOUSE_PASSWORD: *password}
    entrypoint:
      - sh
      - -ec
      - >-
        for host in clickhouse-1 clickhouse-2 clickhouse-3; do
        clickhouse-client --host "$$host" --password "$$CLICKHOUSE_PASSWORD" --queries-file /schema.sql;
        done
    volumes:
      - ./schema.sql:/schema.sql:ro
    depends_on:
      clickhouse-1: {condition: service_healthy}
      clickhouse-2: {condition: service_healthy}
      clickhouse-3: {condition: service_healthy}

volumes:
  redis:
  keeper:
  clickhouse-1:
  clickhouse-2:
  clickhouse-3:
