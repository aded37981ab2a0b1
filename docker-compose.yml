# cohortd for one machine: no authentication, so every port is published on loopback only.
# To serve other machines, add deploy/compose.production.yml. See docs/reference/deployment.md.
name: cohortd

x-confined: &confined
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]
  depends_on:
    redis: {condition: service_healthy}

x-replica: &replica
  <<: *confined
  build: .
  environment:
    COHORTD_REDIS_URL: redis://redis:6379
    COHORTD_ALLOW_UNAUTHENTICATED: "1"
  networks: [default, storage]
  stop_grace_period: 15s

services:
  cohortd-1:
    <<: *replica
    ports: ["127.0.0.1:50051:50051"]

  cohortd-2:
    <<: *replica
    ports: ["127.0.0.1:50052:50051"]

  learner:
    <<: *confined
    build: {context: ., target: learner}
    environment:
      COHORTD_REDIS_URL: redis://redis:6379
    networks: [storage]

  console: # without CONSOLE_PASSWORD it makes one: docker compose logs console
    <<: *confined
    build: {context: ., target: console}
    environment:
      COHORTD_ADDRESS: cohortd-1:50051,cohortd-2:50051
      COHORTD_CONSOLE_PASSWORD: ${CONSOLE_PASSWORD:-}
      COHORTD_CONSOLE_RANDOM_PASSWORD: "1"
      COHORTD_CONSOLE_ALLOW_PLAINTEXT_PASSWORD: "1" # it is published on loopback only
    ports: ["127.0.0.1:8470:8470"]

  redis:
    image: redis:7.2
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --appendfsync, always, --save, "", --maxmemory-policy, noeviction]
    volumes: [redis:/data]
    networks: [storage]
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 2s
      start_period: 5m

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    command: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus]
    volumes: [./deploy/prometheus:/etc/prometheus:ro, prometheus:/prometheus]
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment: # anyone who reaches the port may look, and there is no account that could change anything
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true" # else it downloads apps at start; this version has Prometheus built in
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/cohortd.json
    volumes: [./deploy/grafana:/etc/grafana/provisioning:ro]
    ports: ["127.0.0.1:3000:3000"]

networks:
  storage: {internal: true}

volumes:
  redis:
  prometheus:
