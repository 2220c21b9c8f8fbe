# The daemon on 127.0.0.1:7477, with one of three sets of privileges. Choose one profile:
#
#   make release TARGETS=linux/amd64
#   export COMPOSE_FILE=deploy/compose.yaml COMPOSE_PROFILES=unconfined
#   docker compose up --detach
#   docker compose exec unconfined brig token add my-app
#
# Each service sets its tier as the floor, so that it refuses to run code rather than fall to a weaker one.
name: brig

x-brig: &brig
  image: brig
  build:
    context: ../dist
    dockerfile: ../deploy/Dockerfile
  pull_policy: never
  ports: ["127.0.0.1:7477:7477"]
  read_only: true
  tmpfs: [/run, /tmp]
  restart: unless-stopped
  stop_grace_period: 5m # runs get 30 s to finish, and then sessions are saved in the volume
  mem_limit: 4g # brig reads this, and keeps itself and all its sandboxes within it

services:
  # Privileges: none. Tier: process, for JavaScript, TypeScript and WASI programs.
  restricted:
    <<: *brig
    profiles: [restricted]
    command: [serve, --listen=0.0.0.0:7477, --provider=wasm, --min-tier=process]
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    volumes: ["restricted:/var/lib/brig"]

  # Privileges: an ordinary user with no capabilities, outside Docker's seccomp, AppArmor and /proc masks.
  # Tier: container. CPU and memory are sampled.
  unconfined:
    <<: *brig
    profiles: [unconfined]
    command: [serve, --listen=0.0.0.0:7477, --provider=native, --min-tier=container]
    cap_drop: [ALL]
    security_opt: [no-new-privileges, seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]
    volumes: ["unconfined:/var/lib/brig"]

  # Privileges: all; this is root on the host. Tier: container, with cgroups and a uid for each sandbox.
  privileged:
    <<: *brig
    profiles: [privileged]
    command: [serve, --listen=0.0.0.0:7477, --provider=native, --min-tier=container]
    privileged: true
    user: "0"
    init: false # on cgroup v2, brig must be alone in its cgroup
    volumes: ["privileged:/var/lib/brig"]

volumes:
  restricted:
  unconfined:
  privileged:
