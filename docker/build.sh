#!/bin/sh
# Builds the image graph-once-age:VERSION. Usage: build.sh [1.8|1.5] [TAG]
# Debian's base image is pulled where a registry answers, and made with debootstrap where none does.
set -eu

version=${1:-1.8}
case $version in
  1.8) suite=forky postgres=18 ;;
  1.5) suite=trixie postgres=17 ;;
  *) echo "build.sh: the AGE version is 1.8 or 1.5, not '$version'" >&2; exit 2 ;;
esac
tag=${2:-graph-once-age:$version}

# Only apt's date checks follow the host: a package cache may serve an old index.
# Signatures are always checked.
apt_options=
if command -v apt-config >/dev/null; then
  for option in Acquire::Check-Valid-Until Acquire::Check-Date; do
    value=
    eval "$(apt-config shell value "$option/b")"
    [ -z "$value" ] || apt_options="$apt_options -o $option=$value"
  done
fi

bootstrap() {
  if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
    echo "build.sh: cannot pull debian:$suite-slim, and making it needs root on a Debian-like host." >&2
    echo "Run this script with sudo, or set GRAPH_ONCE_IMAGE or GRAPH_ONCE_TEST_URL." >&2
    exit 1
  fi
  if ! command -v debootstrap >/dev/null; then
    apt-get update
    apt-get install -y --no-install-recommends debootstrap debian-archive-keyring
  fi
  tree=$(mktemp -d)
  trap 'rm -rf --one-file-system "$tree"' EXIT
  chmod 755 "$tree"
  # An older debootstrap has no script for a newer suite; sid's serves them all.
  debootstrap --force-check-gpg --variant=minbase "$suite" "$tree" "" sid
  rm -f "$tree"/var/cache/apt/archives/*.deb
  tar -C "$tree" -c . | docker import - "$1"
}

base=debian:$suite-slim
if ! docker pull --quiet "$base" 2>/dev/null; then
  base=graph-once-debian:$suite
  docker image inspect "$base" >/dev/null 2>&1 || bootstrap "$base"
fi

# The host's network, so that apt reaches whatever mirror the host does.
docker build --network host --tag "$tag" --build-arg "BASE=$base" --build-arg "POSTGRES=$postgres" \
  --build-arg "APT_OPTIONS=$apt_options" "$(dirname "$0")"
