# All of Berth on one machine, with its dashboards and traces. docs/telemetry.md says how to start it.
name: berth

x-service: &service
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 15s
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_started}

x-settings: &settings
  BERTH_DATABASE_URL: postgres://berth:${POSTGRES_PASSWORD:?put it in deploy/.env}@postgres/berth
  BERTH_REDIS_URL: redis://default:${REDIS_PASSWORD:?put it in deploy/.env}@redis
  BERTH_KEYS: ${BERTH_KEYS:?put it in deploy/.env}
  BERTH_LOG_FORMAT: json
  # Prometheus scrapes the metrics, and Docker keeps the logs.
  OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: http://collector:4318/v1/traces

services:
  allocator:
    <<: *service
    entrypoint: [berth-allocator]
    environment:
      <<: *settings
      BERTH_LISTEN: 0.0.0.0:50051
      BERTH_ADVERTISE: allocator:50051
      BERTH_AUTH: required
      BERTH_HTTP_LISTEN: 0.0.0.0:9464
    ports: ["127.0.0.1:50051:50051"]

  prober:
    <<: *service
    entrypoint: [berth-prober]
    environment:
      <<: *settings
      BERTH_HTTP_LISTEN: 0.0.0.0:9465

  bootstrapper:
    <<: *service
    entrypoint: [berth-bootstrapper]
    environment:
      <<: *settings
      BERTH_HTTP_LISTEN: 0.0.0.0:9466

  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: berth
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put it in deploy/.env}
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      # Over TCP, since the server that first sets the database up answers on its socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=berth]
      interval: 2s
      retries: 30

  redis:
    image: redis:8
    restart: unless-stopped
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?put it in deploy/.env}"]

  collector:
    image: otel/opentelemetry-collector:0.135.0
    restart: unless-stopped
    volumes: ["./compose/collector.yaml:/etc/otelcol/config.yaml:ro"]
    # For the spans of Berth's callers.
    ports: ["127.0.0.1:4317:4317", "127.0.0.1:4318:4318"]

  tempo:
    image: grafana/tempo:2.8.2
    restart: unless-stopped
    command: [-config.file=/etc/tempo.yaml]
    volumes: ["./compose/tempo.yaml:/etc/tempo.yaml:ro", "tempo:/var/tempo"]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    command: [--config.file=/etc/berth/prometheus.yaml, --storage.tsdb.path=/prometheus]
    volumes: ["./prometheus:/etc/berth:ro", "prometheus:/prometheus"]
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:12.1.1
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?put it in deploy/.env}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fleet.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]

volumes:
  postgres:
  tempo:
  prometheus:
  grafana:
