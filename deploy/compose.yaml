# export TAILGATE_TOKEN=... TAILGATE_INGEST_TOKEN=...; docker compose -f deploy/compose.yaml up
name: tailgate
services:
  tailgate:
    image: tailgate
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    environment:
      TAILGATE_TOKEN: ${TAILGATE_TOKEN:?set it to the output of openssl rand -hex 24}
      TAILGATE_INGEST_TOKEN: ${TAILGATE_INGEST_TOKEN:?set it to another such value}
      TAILGATE_EDIT_TOKEN: ${TAILGATE_EDIT_TOKEN:-}
      TAILGATE_TIMEZONE: ${TAILGATE_TIMEZONE:-UTC}
    # Only on loopback, as tokens would travel in the clear. Put a proxy with TLS before it.
    ports:
      - 127.0.0.1:8501:8501
      - 127.0.0.1:4318:4318
      - 127.0.0.1:4317:4317
    volumes:
      - data:/data
    mem_limit: 4g
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    init: true
    restart: unless-stopped
    stop_grace_period: 60s
volumes:
  data:
