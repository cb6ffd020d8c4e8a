# Edgewarden beside ChirpStack. Copy this file and edgewarden.toml into a chirpstack-docker folder,
# where Compose adds it to docker-compose.yml. docs/alerts.md has the steps.
services:
  edgewarden:
    image: edgewarden
    pull_policy: never # built from this repository's Dockerfile
    restart: unless-stopped
    depends_on:
      - mosquitto
    environment:
      EDGEWARDEN_TOKEN: ${EDGEWARDEN_TOKEN:?set it in .env, to 16 random characters or more}
      ALERT_URL: ${ALERT_URL:?set it in .env, to an Apprise URL}
    ports:
      - 8470:8470
    volumes:
      - ./edgewarden.toml:/etc/edgewarden/site.toml:ro
      - edgewarden-state:/var/lib/edgewarden
      - edgewarden-cache:/var/cache/edgewarden
    stop_grace_period: 30s # it saves its baselines as it stops
    read_only: true
    tmpfs:
      - /tmp
    cap_drop:
      - ALL

volumes:
  edgewarden-state:
  edgewarden-cache:
