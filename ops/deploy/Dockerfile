# From the top of the source tree: docker build -f ops/deploy/Dockerfile -t runfleet .
ARG BASE=debian:12-slim

FROM $BASE AS build
WORKDIR /source
COPY ops/setup ops/
RUN ops/setup build
COPY . .
RUN make deb

FROM $BASE
# Runs see this image's /usr, so what units need belongs here: --build-arg PACKAGES='gcc jq'.
ARG PACKAGES=
COPY --from=build /source/build/runfleet_*.deb /tmp/
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        /tmp/runfleet_*.deb ca-certificates mount python3-pip python3-venv slirp4netns $PACKAGES \
    && rm -rf /tmp/runfleet_*.deb /var/lib/apt/lists/* \
    && install -d -m 700 /var/lib/runfleet
COPY ops/deploy/entrypoint /usr/local/bin/runfleet-entrypoint
ENV RUNFLEET_STATE_DIR=/var/lib/runfleet
VOLUME /var/lib/runfleet
# It starts as root, which the launcher stays. The worker becomes the user runfleet.
ENTRYPOINT ["runfleet-entrypoint"]
