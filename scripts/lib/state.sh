# shellcheck shell=bash
# A stack's state folder, and the ports and passwords chosen when it was created.

default_state_folder() {
    local key
    key=$(sha256sum <<<"$ROOT" | cut -c1-12)
    if ((EUID == 0)); then
        # Root's home is closed to the user that the servers run as.
        echo "/var/lib/sandq-dev/$key"
    else
        echo "${XDG_STATE_HOME:-$HOME/.local/state}/sandq/$key"
    fi
}

STATE=$(realpath -m "${SANDQ_DEV_DIR:-$(default_state_folder)}")

declare -A STACK=()

# ports_in_state PATTERN: the local TCP ports whose kernel state matches; 0A is listening.
ports_in_state() {
    local hex
    { cat /proc/net/tcp /proc/net/tcp6 2>/dev/null || true; } |
        awk -v state="^$1\$" '$1 != "sl" && $4 ~ state { sub(/.*:/, "", $2); print $2 }' |
        while read -r hex; do echo $((16#$hex)); done
}

is_listening() { ports_in_state 0A | grep -x "$1" >/dev/null; }

# Below the ephemeral range, so that no outgoing connection takes one while its server is stopped.
free_ports() { seq 20000 32000 | grep -vxFf <(ports_in_state ..) | shuf -n "$1"; }

random_secret() { od -An -N18 -tx1 /dev/urandom | tr -d ' \n'; }

new_settings() {
    paste -d = <(printf '%s_port\n' database amqp amqps epmd cluster) <(free_ports 5)
    echo "database_password=$(random_secret)"
    echo "broker_password=$(random_secret)"
    echo "tls=${SANDQ_DEV_TLS:-0}"
}

has_state() { [[ -f $STATE/settings ]]; }

load_state() {
    local key value
    has_state || die "there is no stack in $STATE; run 'scripts/dev up' first"
    [[ -O $STATE && -O $STATE/settings ]] || die "the stack in $STATE belongs to another user"
    while IFS='=' read -r key value; do STACK[$key]=$value; done <"$STATE/settings"
}

# Held until this process exits.
lock_state() {
    exec 9<"$STATE"
    flock -w 1800 9 || die "another scripts/dev has been busy with $STATE for half an hour"
}

create_state() {
    # 'destroy' removes the whole folder, so it must hold nothing of anyone else's.
    [[ -z $(ls -A "$STATE") ]] || die "$STATE is not empty, and holds no stack"
    chmod 711 "$STATE"
    (umask 077 && new_settings >"$STATE/settings")
}

open_state() {
    (umask 022 && mkdir -p "$STATE")
    lock_state
    has_state || create_state
    load_state
    as_server test -d "$STATE/." ||
        die "the servers run as '$SERVER_USER', who cannot reach $STATE; set SANDQ_DEV_DIR"
    if [[ ${SANDQ_DEV_TLS:-0} == 1 ]] && ! uses_tls; then
        die "this stack was created without TLS; run 'scripts/dev destroy' first"
    fi
}

uses_tls() { [[ ${STACK[tls]} == 1 ]]; }

# Prints NAME=VALUE lines that point a sandq command at this stack.
stack_environment() {
    local broker=sandq:${STACK[broker_password]} database=sandq:${STACK[database_password]}
    echo "SANDQ_AMQP_URL=amqp://$broker@127.0.0.1:${STACK[amqp_port]}/%2f"
    echo "SANDQ_DATABASE_URL=postgresql://$database@127.0.0.1:${STACK[database_port]}/sandq"
    echo "SANDQ_DEV_DIR=$STATE"
    installer_environment
    uses_tls || return 0
    echo "SANDQ_DEV_AMQPS_URL=amqps://$broker@localhost:${STACK[amqps_port]}/%2f"
    echo "SANDQ_DEV_CA_FILE=$STATE/tls/ca.pem"
}
