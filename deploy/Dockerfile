# An image of the daemon, made from a release's archive:
#
#   make release TARGETS=linux/amd64
#   docker build -t brig -f deploy/Dockerfile dist
#
# What it can give depends on how it is run:
#
#   Privileges                                        Tier        Limits
#   none: Docker's defaults, or less                  process     JavaScript, TypeScript and WASI programs only
#   seccomp, AppArmor and system paths unconfined     container   CPU and memory are sampled
#   --privileged --user 0                             container   held by cgroups
#
# docs/how-to/deploy.md has the commands.

ARG BASE=debian:bookworm-slim
FROM $BASE

# Sandboxes see this image's /usr, so these are the languages and libraries that code can use.
ARG PACKAGES="python3 nodejs ca-certificates"
RUN if [ -n "$PACKAGES" ]; then \
        apt-get update && apt-get install -y --no-install-recommends $PACKAGES && rm -rf /var/lib/apt/lists/*; \
    fi

ARG TARGETARCH
ADD brig_*_linux_${TARGETARCH:-amd64}.tar.gz /opt/
ENV PATH=/opt/brig:$PATH BRIG_HOME=/var/lib/brig

# The signing key, the tokens, images, snapshots and saved sessions. Stop with "docker stop --time 300".
RUN install -d -m 700 -o 65532 -g 65532 /var/lib/brig
VOLUME /var/lib/brig
USER 65532:65532
EXPOSE 7477
ENTRYPOINT ["brig"]
CMD ["serve", "--listen", "0.0.0.0:7477", "--provider", "auto"]
