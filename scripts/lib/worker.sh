# shellcheck shell=bash
# A stack's worker. It runs as the caller, who has access to Docker.

build_sandq() {
    say "Building sandq"
    make -C "$ROOT" --no-print-directory -j"$(nproc)" >&2
}

worker_is_current() {
    is_running worker && cmp -s "/proc/$(pid_of worker)/exe" "$ROOT/build/sandq"
}

start_worker() {
    if ! worker_is_current; then
        stop_worker
        say "Starting a worker; its log is $STATE/worker.log"
        (
            # Exported, since a command line would show the passwords to other users.
            while IFS= read -r setting; do export "${setting?}"; done < <(stack_environment)
            spawn worker "$ROOT/build/sandq" worker
        )
    fi
    await_ready worker 180 grep -q 'consuming jobs' "$STATE/worker.log"
}

stop_worker() { stop_process worker TERM 60; }
