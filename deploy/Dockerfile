# From the root of the repository: docker build -f deploy/Dockerfile -t weir:0.1.0 .

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked --package weir && cp target/release/weir /weir

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /weir /usr/local/bin/weir
RUN install --directory --owner 65532 --group 65532 --mode 0700 /var/lib/weir
USER 65532:65532
WORKDIR /var/lib/weir
# The journal. Give it a named volume, unless `ack` is "redis" or "commit".
VOLUME /var/lib/weir
EXPOSE 8124 9001 9364
# Status 3 means that weir answers and reports a trouble, which no restart would mend.
HEALTHCHECK --interval=10s CMD ["sh", "-c", "weir status >/dev/null || [ $? -eq 3 ]"]
ENTRYPOINT ["weir"]
CMD ["serve", "--config", "/etc/weir/weir.toml"]
