# The relay with its daemons and the IDE. docs/packaging.md shows how to run it.
FROM node:22-bookworm-slim AS node

FROM rust:1-bookworm AS build
COPY --from=node /usr/local/bin/node /usr/local/bin/node
COPY --from=node /usr/local/lib/node_modules /usr/local/lib/node_modules
RUN ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm \
  && apt-get update && apt-get install -y --no-install-recommends python3-venv
WORKDIR /src
COPY . .
RUN npm run dist && mkdir /out && tar -xzf release/pi-env-relay-*.tar.gz -C /out --strip-components=1

FROM debian:bookworm-slim
# ssh refuses to run for a user who has no account.
RUN apt-get update && apt-get install -y --no-install-recommends openssh-client tini \
  && rm -rf /var/lib/apt/lists/* \
  && useradd --uid 7420 --create-home relay \
  && install -d -m 0700 -o relay -g relay /var/lib/pi-env-relay \
  && ln -s /opt/pi-env-relay/pi-env-relay /usr/local/bin/pi-env-relay
COPY --from=build /out /opt/pi-env-relay
USER relay
VOLUME /var/lib/pi-env-relay
EXPOSE 7420
# SIGTERM starts a drain of up to 30 s. Run with `--stop-timeout 45`, or Docker kills the relay after 10 s.
# tini collects the jump hosts' ssh processes, which outlive their parents.
ENTRYPOINT ["tini", "--", "pi-env-relay"]
CMD ["serve", "--config", "/etc/pi-env-relay/relay.toml"]
