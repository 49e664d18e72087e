#!/usr/bin/env bash
# Drives curl through weir.
# Arguments: the case, which is also the table's name, and weir's address.
set -euo pipefail
table=$1 address=$2
url="http://$address/?database=clients"
insert="$url&query=INSERT+INTO+$table+FORMAT+TabSeparated"

send() { curl --silent --show-error --noproxy '*' --user sink:sink-secret "$@"; }

# The payments from $1 to $2, spelled as ClickHouse spells TabSeparated.
payments() {
  for ((id = $1; id <= $2; id++)); do
    if ((id % 2)); then note=odd; else note='\N'; fi
    printf '%d\t%s\t%d.25\tEUR\t2026-01-01 00:%02d:%02d\t%s\t%s\n' "$id" \
      "it\\'s \"é\"\\t\\\\$id" "$id" $((id / 60)) $((id % 60)) "$note" "['a','$id']"
  done
}

# Fails unless the request that follows is refused with HTTP status $1 and error code $2.
refused() {
  local reply
  reply=$(send --write-out '%{http_code}' "${@:3}")
  [[ $reply == "Code: $2. "*"$1" ]] || { echo "expected $1 and code $2: $reply" >&2; return 1; }
}

diff <(send "http://$address/ping") <(echo Ok.)

payments 0 99 | send --fail --data-binary @- "$insert"
payments 100 199 | gzip | send --fail --header 'Content-Encoding: gzip' --data-binary @- "$insert"
# An upload from a pipe is chunked, and waits for "100 Continue".
payments 200 299 | send --fail --request POST --upload-file - "$insert"
{ echo "INSERT INTO $table FORMAT TSV"; payments 300 399; } | send --fail --data-binary @- "$url"
payments 0 99 | send --fail --data-binary @- "$insert"

refused 404 60 --data-binary 'INSERT INTO missing VALUES (1)' "$url"
refused 400 27 --data-binary 'not a row' "$url&query=INSERT+INTO+${table}_refused+FORMAT+TSV"

diff <(send --compressed "$url&query=SELECT+*+FROM+$table+ORDER+BY+id") <(payments 0 399)
