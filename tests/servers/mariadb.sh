#!/usr/bin/env bash
# Unpacks Debian's MariaDB server, and the libraries that this machine lacks, into the folder $1. Needs no privileges.
# conda-forge has no build of it. Where mariadbd is installed already, the tests use that one.
set -euo pipefail
if PATH="$PATH:/usr/sbin" command -v mariadbd >/dev/null; then exit 0; fi
if ! command -v apt-get >/dev/null; then
  echo "The tests need MariaDB's server: install mariadbd and mariadb-install-db" >&2
  exit 1
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/lists/partial" "$work/archives/partial" "$1"
apt=(apt-get -qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o Debug::NoLocking=1
  -o "APT::Sandbox::User=$(id -un)")
"${apt[@]}" update
"${apt[@]}" install --download-only --no-install-recommends mariadb-server-core mariadb-client-core
for package in "$work"/archives/*.deb; do dpkg-deb --extract "$package" "$1"; done
