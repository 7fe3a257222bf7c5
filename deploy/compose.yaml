# One organisation's party: PARTY=party0 CONFIG=/path/to/folder docker compose up -d
# The folder holds cluster.toml, all certificates, and this party's key, readable by user 10001.
services:
  party:
    image: mpctensor:0.3.0
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: ["serve", "${PARTY:?set PARTY}", "--cluster", "/config/cluster.toml", "--state", "/state/shares"]
    ports:
      - "${PORT:-7400}:${PORT:-7400}"
    volumes:
      # The whole folder: a mount of one file would not see it replaced.
      - "${CONFIG:?set CONFIG}:/config:ro"
      - state:/state
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    ulimits:
      nofile: 65536
    restart: unless-stopped
    stop_grace_period: 10m
volumes:
  state:
