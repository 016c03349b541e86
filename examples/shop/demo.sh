#!/usr/bin/env bash
# Loads a SQLite shop and a model of it into a local lake, changes it, and runs again: demo.sh PROGRAM FOLDER
set -euo pipefail
example=$(dirname "$(realpath "$0")")
program=$(realpath "$1")
folder=$2

step() { printf '\n# %s\n' "$1"; }
tidegate() {
  printf '$ tidegate'
  for word; do [[ $word == *' '* ]] && printf ' "%s"' "$word" || printf ' %s' "$word"; done
  printf '\n'
  "$program" "$@" --project "$folder"
}

mkdir -p "$folder"
rm -rf "$folder/lake" "$folder/shop.db"
cp -r "$example/pipelines" "$example/models" "$folder"
sqlite3 -bail "$folder/shop.db" < "$example/create.sql"

step "The first run loads every row, and builds a model of each day's revenue."
tidegate run

step "Three orders are returned and two are placed. The next run moves only those, and refreshes only their days."
sqlite3 -bail "$folder/shop.db" < "$example/change.sql"
tidegate run

step "Bookmarks and results are kept in the lake."
tidegate status shop

step "The lake mirrors the shop."
tidegate query "SELECT status, count(*) AS orders, sum(amount) AS amount FROM shop.orders GROUP BY status ORDER BY orders"

step "And the model follows it."
tidegate query "FROM revenue ORDER BY day DESC LIMIT 3"

step "The project is in $folder, and its Iceberg tables in $folder/lake."
step "To see it in a browser: $1 serve --project $folder"
