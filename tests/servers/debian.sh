#!/usr/bin/env bash
# Usage: debian.sh FOLDER PROGRAM PACKAGE...
# For a program that conda-forge has no build of. Unless it is installed, this unpacks Debian's packages, and the
# libraries that this machine lacks, into the folder. Needs no privileges.
set -euo pipefail
folder=$1 program=$2
shift 2
if PATH="$PATH:/usr/sbin" command -v "$program" >/dev/null; then exit 0; fi
if ! command -v apt-get >/dev/null; then
  echo "The tests need $program: install what Debian calls $*" >&2
  exit 1
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/lists/partial" "$work/archives/partial" "$folder"
apt=(apt-get -qq -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o Debug::NoLocking=1
  -o "APT::Sandbox::User=$(id -un)")
"${apt[@]}" update
"${apt[@]}" install --download-only --no-install-recommends "$@"
for package in "$work"/archives/*.deb; do dpkg-deb --extract "$package" "$folder"; done
