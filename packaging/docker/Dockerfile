# From the checkout's root: docker build -f packaging/docker/Dockerfile -t skidway .
# scripts/package-image.sh gives a directory in place of the stage `files`, and so pulls nothing.
FROM docker.io/library/rust:1.95-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends busybox netcat-openbsd
WORKDIR /source
COPY . .
RUN cargo build --locked --release --bin skidway && packaging/docker/assemble.sh target/release/skidway /files

FROM scratch AS files
COPY --from=build /files/ /

FROM scratch
COPY --from=files / /
LABEL org.opencontainers.image.title=Skidway org.opencontainers.image.licenses=Apache-2.0
# The user, the volume and the command are those of apache/kafka, whose compose files count on them.
USER 1000:1000
ENV PATH=/usr/bin:/opt/kafka/bin
VOLUME /var/lib/kafka/data
EXPOSE 9092
HEALTHCHECK --interval=5s --timeout=5s --start-period=5m CMD ["skidway", "health", "--container"]
CMD ["/etc/kafka/docker/run"]
