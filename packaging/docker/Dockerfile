# From the checkout's root: docker build -f packaging/docker/Dockerfile -t skidway .
# It needs seccomp.json to run: see docs/deployment.md.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY bench bench
COPY src src
RUN cargo build --locked --release --bin skidway

FROM debian:bookworm-slim
RUN useradd --uid 10092 --user-group --home-dir /var/lib/skidway --shell /usr/sbin/nologin skidway \
    && install -d -o skidway -g skidway -m 0750 /var/lib/skidway
COPY --from=build /source/target/release/skidway /usr/bin/skidway
COPY LICENSE /usr/share/doc/skidway/LICENSE
USER 10092:10092
WORKDIR /var/lib/skidway
VOLUME /var/lib/skidway
ENV SKIDWAY_LOG_DIRS=/var/lib/skidway SKIDWAY_LISTENERS=PLAINTEXT://:9092
EXPOSE 9092
ENTRYPOINT ["skidway"]
CMD ["serve"]
