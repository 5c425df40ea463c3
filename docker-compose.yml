# MySQL, a Prefect server, and a follower with its responder. docs/installing.md explains .env.
name: ct-ingest

services:
  mysql:
    image: mysql:8.4
    # An import needs MySQL and ct-ingest to be one user. The image's script hands the files over.
    entrypoint: [sh, -c, 'usermod --uid 1000 mysql && exec docker-entrypoint.sh "$$@"', sh]
    command:
      - --innodb-buffer-pool-size=${MYSQL_BUFFER_POOL:-4G}
      - --innodb-redo-log-capacity=${MYSQL_REDO_LOG:-4G}
      - --innodb-log-buffer-size=64M
      # Safe, since a run flushes the log itself at each commit point.
      - --innodb-flush-log-at-trx-commit=0
      - --innodb-extend-and-initialize=OFF
      - --innodb-segment-reserve-factor=1
      - --innodb-flush-method=fsync
      - --innodb-io-capacity=10000
      - --innodb-io-capacity-max=20000
      - --innodb-adaptive-hash-index=OFF
      - --max-allowed-packet=1G
      - --max-connections=300
      - --local-infile=ON
      - --performance-schema=OFF
      - --skip-log-bin # a binary log would lack the imported rows
      - --secure-file-priv=/mnt/data/tmp # the map server's updates go through this folder
    environment:
      MYSQL_ROOT_PASSWORD: ${MYSQL_PASSWORD:?put a password of letters and digits into .env}
    ports:
      - 127.0.0.1:${MYSQL_PORT:-3306}:3306
    volumes:
      - mysql:/var/lib/mysql
      - ${MAP_SERVER_TMP:-tmp}:/mnt/data/tmp
    healthcheck:
      # Over TCP, since the server that sets up a new volume answers on the socket alone.
      test: [CMD, mysqladmin, ping, --host=127.0.0.1, --silent]
      interval: 5s
      start_period: 10m
    stop_grace_period: 10m
    restart: unless-stopped

  prefect:
    build: . # so that the server's version is the client's
    entrypoint: [prefect, server, start, --host, 0.0.0.0]
    environment:
      PREFECT_HOME: /data/prefect
      PREFECT_SERVER_API_AUTH_STRING: ingest:${PREFECT_PASSWORD:?put a password for the UI into .env}
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /data/ui
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_CORS_ALLOWED_ORIGINS: http://127.0.0.1:${PREFECT_PORT:-4200}
      DO_NOT_TRACK: "1"
      PREFECT_SERVER_ANALYTICS_ENABLED: "false"
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
      PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"
    ports:
      - 127.0.0.1:${PREFECT_PORT:-4200}:4200
    volumes:
      - prefect:/data
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request as web; web.urlopen("http://127.0.0.1:4200/api/health")
      interval: 5s
      start_period: 10m
    restart: unless-stopped

  ingest:
    build: .
    command: [serve, --follow]
    init: true
    environment:
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_API_AUTH_STRING: ingest:${PREFECT_PASSWORD}
      INGEST_DB: mysql://root:${MYSQL_PASSWORD}@mysql/fpki
      INGEST_SOURCE: /source
      INGEST_STORE: ${SOURCE_DIR:+/data/store}
      INGEST_DATA_DIR: /data/ct-ingest-data
      INGEST_LISTEN: 0.0.0.0:8443
      INGEST_FETCH: ${INGEST_FETCH:-}
      INGEST_CONTACT: ${INGEST_CONTACT:-}
      INGEST_AS_OF: ${INGEST_AS_OF:-}
    ports:
      - ${LISTEN:-127.0.0.1:8443}:8443
    volumes:
      # A downloader's disk is only read. Without one, the follower fetches into a volume.
      - ${SOURCE_DIR:-logs}:/source${SOURCE_DIR:+:ro}
      - data:/data
      - mysql:/var/lib/mysql # for imports
    depends_on:
      mysql:
        condition: service_healthy
      prefect:
        condition: service_healthy
    stop_grace_period: 1m
    restart: unless-stopped

volumes:
  mysql:
  prefect:
  data:
  logs:
  tmp:
