#!/bin/sh
# Makes the cluster at first start, then runs the command. It reads POSTGRES_PASSWORD as the
# official image does, so either image fits the same compose file and test helper.
set -eu

if [ "$1" = postgres ] && [ ! -s "$PGDATA/PG_VERSION" ]; then
  printf '%s\n' "${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}" |
    initdb --auth-local=trust --auth-host=scram-sha-256 --pwfile=/dev/stdin --no-sync >/dev/null
  printf 'host %s all all scram-sha-256\n' all replication >>"$PGDATA/pg_hba.conf"
  echo "listen_addresses = '*'" >>"$PGDATA/postgresql.conf"
fi
exec "$@"
