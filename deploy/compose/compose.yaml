# Streams a sample table. Put POSTGRES_PASSWORD and PGFEED_TOKEN in a file .env
# beside this one; neither has a default. forward.yaml adds a forwarder. See docs/deploy.md.
name: pgfeed

x-pgfeed: &pgfeed
  build: ../..
  volumes: ["./pgfeed.yaml:/etc/pgfeed/pgfeed.yaml:ro"]
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-database: &database
  PGHOST: postgres
  PGUSER: postgres
  PGDATABASE: postgres
  PGPASSWORD: ${POSTGRES_PASSWORD:?set it in .env}

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./sample.sql:/docker-entrypoint-initdb.d/sample.sql:ro
    healthcheck:
      # Over TCP, which stays closed until sample.sql has run.
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "postgres"]
      interval: 2s
      retries: 30

  apply:
    <<: *pgfeed
    command: ["apply", "--config", "/etc/pgfeed/pgfeed.yaml"]
    environment: *database
    healthcheck:
      disable: true
    depends_on:
      postgres:
        condition: service_healthy

  pgfeed:
    <<: *pgfeed
    command: ["serve", "--config", "/etc/pgfeed/pgfeed.yaml"]
    restart: unless-stopped
    # It allows the items in flight 5 s, and then has to give the rest back.
    stop_grace_period: 15s
    environment:
      <<: *database
      PGFEED_TOKEN: ${PGFEED_TOKEN:?set it in .env}
    ports: ["127.0.0.1:8080:8080"]
    ulimits:
      nofile: 65536
    depends_on:
      apply:
        condition: service_completed_successfully

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - prometheus:/prometheus
      - ../prometheus:/etc/prometheus:ro

volumes:
  postgres:
  prometheus:
