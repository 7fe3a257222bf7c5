# One organisation's party: PARTY=party0 CONFIG=/path/to/folder docker compose up -d
# The folder holds cluster.toml, all certificates, and this party's key, readable by user 10001.
services:
  party:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: ["serve", "${PARTY:?set PARTY}", "--cluster", "/config/cluster.toml", "--state", "/state/shares"]
    ports:
      - "${PORT:-7400}:${PORT:-7400}"
    volumes:
      - "${CONFIG:?set CONFIG}:/config:ro"
      - state:/state
    restart: unless-stopped
    stop_grace_period: 10m
volumes:
  state:
