#!/usr/bin/env bash
# usage: curl.sh LANGUAGE CODE
set -euo pipefail

# The key comes from a file descriptor, so that the list of processes does not show it.
result=$(jq -n --arg language "$1" --arg code "$2" '{$language, $code}' |
    curl --silent --show-error --header @<(echo "X-API-Key: $SANDQ_API_KEY") --data-binary @- \
        "${SANDQ_URL:-http://127.0.0.1:8080}/v1/jobs")

jq -j '.stdout // empty' <<<"$result"
jq -j '.stderr // empty, (.error.message // empty | . + "\n")' <<<"$result" >&2
exit "$(jq '.exit_code // 125' <<<"$result")"
