#!/usr/bin/env bash
# usage: client.sh LANGUAGE CODE
set -euo pipefail

id=$(</proc/sys/kernel/random/uuid)
replies=replies.$id
amqp-declare-queue --url "$SANDQ_AMQP_URL" --durable --queue "$replies" >/dev/null
trap 'amqp-delete-queue --url "$SANDQ_AMQP_URL" --queue "$replies" >/dev/null' EXIT

jq -n --arg id "$id" --arg language "$1" --arg code "$2" '{$id, $language, $code}' |
    amqp-publish --url "$SANDQ_AMQP_URL" --persistent --reply-to "$replies" \
        --routing-key "${SANDQ_QUEUE_PREFIX:-sandq}.jobs"
result=$(amqp-consume --url "$SANDQ_AMQP_URL" --queue "$replies" --count 1 cat)

jq -j .stdout <<<"$result"
jq -j '.stderr, (.error.message // empty | . + "\n")' <<<"$result" >&2
exit "$(jq '.exit_code // 125' <<<"$result")"
