# shellcheck shell=bash
# A stack's worker. It runs as the caller, who has access to Docker.

build_sandq() {
    say "Building sandq"
    make -C "$ROOT" --no-print-directory -j"$(nproc)" >&2
}

runs_current_build() {
    is_running "$1" && cmp -s "/proc/$(pid_of "$1")/exe" "$ROOT/build/sandq"
}

# spawn_sandq COMMAND [ARGUMENT...]: the process is known by the command's name.
spawn_sandq() (
    # Exported, since a command line would show the passwords to other users.
    while IFS= read -r setting; do export "${setting?}"; done < <(stack_environment)
    spawn "$1" "$ROOT/build/sandq" "$@"
)

start_worker() {
    if ! runs_current_build worker; then
        stop_worker
        say "Starting a worker; its log is $STATE/worker.log"
        spawn_sandq worker
    fi
    await_ready worker 180 grep -q 'consuming jobs' "$STATE/worker.log"
}

stop_worker() { stop_process worker TERM 60; }
