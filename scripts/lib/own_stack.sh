# shellcheck shell=bash
# A stack that lasts as long as the script.

remove_own_stack() {
    "$ROOT/scripts/dev" destroy && rm -rf "$SCRATCH"
}

# start_own_stack NAME: starts the servers, and points the environment at them.
start_own_stack() {
    local exports
    # Not under TMPDIR, which may be closed to the user that the servers run as; and not under
    # /tmp, which may be in memory, where a commit costs nothing.
    SCRATCH=$(mktemp -d "/var/tmp/sandq-$1.XXXXXX")
    chmod 711 "$SCRATCH"
    export SANDQ_DEV_DIR=$SCRATCH/stack
    trap remove_own_stack EXIT
    trap 'exit 129' HUP
    trap 'exit 130' INT
    trap 'exit 143' TERM
    "$ROOT/scripts/dev" services
    exports=$("$ROOT/scripts/dev" env)
    eval "$exports"
}
