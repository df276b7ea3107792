# docker build -t appliance .
# With Podman, add `--format docker`, or the health check is left out.
ARG RUST_IMAGE=docker.io/library/rust:1.95-slim-bookworm

FROM ${RUST_IMAGE} AS build
WORKDIR /src
COPY . .
# For `appliance --version`, since .git is not copied.
ARG GIT_COMMIT
# The caches keep every dependency compiled. Cargo goes by files' times, and a copied file can be
# older than what the cache holds, so our own code is always built again.
RUN --mount=type=cache,id=appliance-registry,target=/usr/local/cargo/registry \
    --mount=type=cache,id=appliance-target,target=/src/target,sharing=locked \
    touch build.rs \
    && binary=$(packaging/build-static) \
    && install -D "$binary" /image/usr/bin/appliance \
    && install -D -m 644 -t /image/usr/share/doc/appliance LICENSE-APACHE LICENSE-MIT \
    && packaging/notices >/image/usr/share/doc/appliance/NOTICES
# A new volume takes its owner from the folder that it covers.
RUN install -d -o 65532 -g 65532 -m 700 /image/data && install -d -m 1777 /image/tmp

FROM scratch
COPY --from=build /image/ /
# LISTEN_ADDR is the weaker of the two names for `listen`, so that either can replace it.
ENV PATH=/usr/bin HOME=/data APPLIANCE_DATA_DIR=/data LISTEN_ADDR=:8081
USER 65532:65532
WORKDIR /data
VOLUME /data
EXPOSE 8081
HEALTHCHECK --interval=30s --timeout=10s --start-period=30s CMD ["appliance", "health"]
ENTRYPOINT ["appliance"]
CMD ["serve"]
