# shellcheck shell=bash
# Messages, bounded waits, privileges and downloads, for every script.

set -euo pipefail
shopt -s inherit_errexit

# shellcheck disable=SC2034 # For the scripts that source this one.
ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
CACHE=${XDG_CACHE_HOME:-${HOME:-/root}/.cache}/sandq

say() { printf '==> %s\n' "$*" >&2; }

die() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

have() { command -v "$1" >/dev/null; }

# wait_for SECONDS COMMAND...: fails if COMMAND has not succeeded in time.
wait_for() {
    local deadline=$((SECONDS + $1))
    shift
    until "$@"; do
        ((SECONDS < deadline)) || return 1
        sleep 0.1
    done
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    else
        have sudo || die "this step needs root, and sudo is not installed: $*"
        sudo "$@"
    fi
}

# locked NAME COMMAND...: one at a time, among all of this user's checkouts.
locked() {
    local name=$1
    shift
    mkdir -p "$CACHE"
    (
        if ! flock -n 8; then
            say "Waiting for another run that is busy with $name"
            flock -w 3600 8 || die "$CACHE/$name.lock was held for an hour"
        fi
        "$@"
    ) 8>"$CACHE/$name.lock"
}

# download URL SHA256 FILE
download() {
    curl --fail --silent --show-error --location --retry 3 --max-time 3600 --speed-time 120 \
        --output "$3" "$1" || die "could not download $1"
    sha256sum --check --status <<<"$2  $3" || die "$1 does not have the expected SHA-256, $2"
}

# Shows a command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || die "$* failed:"$'\n'"$output"
}
