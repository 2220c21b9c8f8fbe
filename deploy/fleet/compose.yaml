# A gateway on 127.0.0.1:7477, a worker, and NATS between them, on one machine.
#
#   make release TARGETS=linux/amd64
#   export COMPOSE_FILE=deploy/fleet/compose.yaml
#   export GATEWAY_PASSWORD=$(openssl rand -hex 16) WORKER_PASSWORD=$(openssl rand -hex 16)
#   docker compose up --detach
#   docker compose exec gateway brig token add my-app
#   docker compose exec worker brig key
#
# The passwords show in the host's process list, and NATS has no TLS. docs/how-to/fleet.md has the settings for both.
name: brig-fleet

services:
  # Privileges: none. It runs no code, and holds the snapshots and paused sessions.
  nats:
    image: ${NATS_IMAGE:-nats:2}
    command: [--config, /etc/nats/fleet.conf]
    environment: # NATS parses these, so they carry their own quotes
      GATEWAY_PASSWORD: '"${GATEWAY_PASSWORD:?}"'
      WORKER_PASSWORD: '"${WORKER_PASSWORD:?}"'
    user: "65532"
    cap_drop: [ALL]
    read_only: true
    restart: unless-stopped
    volumes: ["./nats.conf:/etc/nats/fleet.conf:ro", "nats:/var/lib/nats"]
    depends_on:
      nats-volume: {condition: service_completed_successfully}
    networks: [fleet]

  # Docker gives a new volume the owner of the directory that it first covers, and NATS's image has none.
  nats-volume:
    image: brig
    build:
      context: ../../dist
      dockerfile: ../deploy/Dockerfile
    pull_policy: never
    command: [--version]
    cap_drop: [ALL]
    read_only: true
    network_mode: none
    volumes: ["nats:/var/lib/brig"]

  # Privileges: none. It runs no code, and holds the tokens.
  gateway:
    image: brig
    pull_policy: never
    command: [serve, "--listen=0.0.0.0:7477", "--nats=nats://gateway:${GATEWAY_PASSWORD:?}@nats:4222", --min-tier=container]
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    mem_limit: 1g
    read_only: true
    tmpfs: [/tmp]
    restart: unless-stopped
    stop_grace_period: 45s
    depends_on: [nats]
    ports: ["127.0.0.1:7477:7477"]
    volumes: ["gateway:/var/lib/brig"]
    networks: [default, fleet]

  # Privileges: an ordinary user with no capabilities, outside Docker's seccomp, AppArmor and /proc masks.
  # Tier: container. CPU and memory are sampled.
  # It holds the signing key. Add the network "default" if its grants must reach an API.
  worker:
    image: brig
    pull_policy: never
    command: [worker, "--nats=nats://worker:${WORKER_PASSWORD:?}@nats:4222", --provider=native, --min-tier=container]
    cap_drop: [ALL]
    security_opt: [no-new-privileges, seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]
    mem_limit: 4g # brig reads this, and keeps itself and all its sandboxes within it
    read_only: true
    tmpfs: [/tmp]
    restart: unless-stopped
    stop_grace_period: 5m # runs get 30 s to finish, and then sessions are saved in NATS
    depends_on: [nats]
    volumes: ["worker:/var/lib/brig"]
    networks: [fleet]

networks:
  fleet:
    internal: true

volumes:
  nats:
  gateway:
  worker:
