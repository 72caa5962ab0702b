# Build from the repository's root: docker build -f deploy/Dockerfile -t berth .
FROM rust:1.95-slim-trixie AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry --mount=type=cache,target=/source/target \
    cargo build --locked --profile dist -p berth -p berth-allocator -p berth-bootstrapper \
    -p berth-operator -p berth-prober \
    && mkdir /programs /data \
    && cd target/dist \
    && cp berth berth-allocator berth-bootstrapper berth-operator berth-prober /programs

# glibc and root certificates, and no shell.
FROM gcr.io/distroless/cc-debian13:nonroot
COPY --from=build /programs /usr/local/bin
COPY --from=build --chown=65532:65532 /data /var/lib/berth
ENV BERTH_DATA_DIR=/var/lib/berth
USER 65532:65532
EXPOSE 50051 9464
CMD ["berth", "serve"]
