# From the top of the project: docker build --file deploy/Dockerfile --tag caligo .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin caligo && mkdir /data

# It has the C library and the authorities for HTTPS, and no shell.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /source/target/release/caligo /usr/local/bin/caligo
COPY --from=build --chown=nonroot:nonroot /data /data
VOLUME /data
EXPOSE 7461
ENTRYPOINT ["/usr/local/bin/caligo"]
CMD ["serve", "cluster", "--data", "/data", "--listen", "0.0.0.0:7461"]
