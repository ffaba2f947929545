FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags=-s -o /out/pgfeed ./cmd/pgfeed

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/pgfeed /pgfeed
USER 65532:65532
ENV PGFEED_LISTEN=:8080 PGFEED_METRICS_LISTEN=:8081 PGFEED_FORWARD_METRICS_LISTEN=:8082
EXPOSE 8080 8081 8082
# The check reads PGFEED_LISTEN and PGFEED_CONFIG, so move the port with those and not with a flag.
# It asks a server, so turn it off for any other command.
HEALTHCHECK --interval=10s --timeout=6s --start-period=30s CMD ["/pgfeed", "health"]
ENTRYPOINT ["/pgfeed"]
CMD ["serve"]
