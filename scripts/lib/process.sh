# shellcheck shell=bash
# Detached processes, known by name. Each has NAME.pid and NAME.log in the state folder.

SERVER_USER=$(id -un)
# A command prefix: servers get a clean environment, so that settings meant for the machine's own
# PostgreSQL or RabbitMQ do not reach them, and start in /, as the checkout may be closed to them.
AS_SERVER=(env -i -C / "PATH=$PATH" LANG=C.UTF-8)
if ((EUID == 0)); then
    SERVER_USER=nobody
    AS_SERVER=(setpriv --reuid="$SERVER_USER" --regid="$(id -g "$SERVER_USER")" --clear-groups
        "${AS_SERVER[@]}")
fi

as_server() { "${AS_SERVER[@]}" "$@"; }

server_folder() { install -d -m 700 -o "$SERVER_USER" "$1"; }

# server_file PATH: writes standard input there, as and for the servers' user alone.
server_file() {
    # shellcheck disable=SC2016
    as_server sh -c 'umask 077 && cat >"$1"' sh "$1"
}

# Pids are reused, so a process is known by its pid, its start time and the boot. Fails if it ended.
process_identity() {
    local stat fields
    { stat=$(<"/proc/$1/stat"); } 2>/dev/null || return 1
    read -ra fields <<<"${stat##*) }"
    [[ ${fields[0]} != Z ]] || return 1
    echo "$1 ${fields[19]} $(</proc/sys/kernel/random/boot_id)"
}

pid_of() { cut -d ' ' -f 1 "$STATE/$1.pid"; }

is_running() {
    [[ -s $STATE/$1.pid && $(process_identity "$(pid_of "$1")") == "$(<"$STATE/$1.pid")" ]]
}

has_ended() { ! is_running "$1"; }

# An inherited descriptor would keep a lock held, or the caller's pipe open, for the server's life.
close_inherited_descriptors() {
    local fd
    for fd in "/proc/$BASHPID/fd"/*; do
        fd=${fd##*/}
        if ((fd > 2)); then exec {fd}>&-; fi
    done
}

# spawn NAME COMMAND...
spawn() {
    local name=$1 log=$STATE/$1.log
    shift
    if [[ -f $log ]]; then mv "$log" "$log.1"; fi
    install -m 600 /dev/null "$log"
    (
        close_inherited_descriptors
        exec setsid env --default-signal "$@"
    ) </dev/null >>"$log" 2>&1 &
    process_identity $! >"$STATE/$name.pid" || fail_with_log "$name" "could not be started"
    disown
}

fail_with_log() {
    tail -n 25 "$STATE/$1.log" >&2
    die "the $1 $2; its log is $STATE/$1.log"
}

ready_or_fail() {
    local name=$1
    shift
    is_running "$name" || fail_with_log "$name" "exited while starting"
    "$@"
}

# await_ready NAME SECONDS COMMAND...: waits until COMMAND succeeds; gives up if NAME ends.
await_ready() {
    wait_for "$2" ready_or_fail "$1" "${@:3}" || fail_with_log "$1" "was not ready after $2 s"
}

require_free_port() {
    ! is_listening "$2" ||
        die "another program took the $1's port, $2; 'scripts/dev destroy' starts afresh on new ports"
}

# stop_process NAME SIGNAL SECONDS: sends SIGKILL if SIGNAL has not ended it in time.
stop_process() {
    local name=$1 signal
    for signal in "$2" KILL; do
        is_running "$name" || break
        say "Stopping the $name (SIG$signal)"
        kill -s "$signal" "$(pid_of "$name")" 2>/dev/null || true
        wait_for "$3" has_ended "$name" || true
    done
    has_ended "$name" || die "the $name, pid $(pid_of "$name"), does not stop"
    rm -f "$STATE/$name.pid"
}
