#!/usr/bin/env bash
# Installs and packs the last commit from a clone, not as root, and uses both once that clone is gone.
# The environments and compiled objects in TIDEGATE_CACHE are only read.
set -euo pipefail

if [[ $# == 0 ]]; then
  scratch=$(mktemp -d)
  trap 'rm -rf "$scratch"' EXIT
  git clone --quiet --bare --no-hardlinks "$(dirname "$0")/.." "$scratch/tidegate.git"
  cp "$0" "$scratch/steps.sh"
  user=()
  if [[ $(id -u) == 0 ]]; then
    chown -R nobody "$scratch"
    user=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
  fi
  registry=$(npm config get registry 2> /dev/null || true)
  "${user[@]}" env HOME="$scratch" MAKEFLAGS= npm_config_registry="$registry" bash "$scratch/steps.sh" "$scratch"
  exit
fi

cd "$1"
git clone --quiet "file://$PWD/tidegate.git" clone
CCACHE_READONLY=1 CCACHE_NOSTATS=1 CCACHE_TEMPDIR=$PWD/ccache make --silent -C clone install package PREFIX="$PWD/prefix" > build.log
tar -xf clone/build/tidegate-*.tar.gz
commit=$(git -C clone rev-parse --short=12 HEAD)
sqlite3 shop.db < clone/examples/shop/create.sql
rm -rf clone

for program in prefix/bin/tidegate tidegate-*/bin/tidegate; do
  rm -rf lake
  env -i "$program" --version | grep "(commit $commit)"
  env -i "$program" sync sqlite:shop.db ./lake
  test -f lake/orders/metadata/version-hint.text
done
