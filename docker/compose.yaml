# A local server: postgres://postgres:postgres@127.0.0.1:5432/postgres
# Build its image first with docker/build.sh.
services:
  age:
    image: ${GRAPH_ONCE_IMAGE:-graph-once-age:1.8}
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-postgres}
      PGDATA: /var/lib/postgresql/data
    ports:
      - 127.0.0.1:${PGPORT:-5432}:5432
    volumes:
      - data:/var/lib/postgresql/data
    shm_size: 512mb
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1]
      interval: 2s

volumes:
  data:
