# shellcheck shell=bash
# A stack's gateway, which serves the page. It runs as the caller.

# Chosen at its first start, since the stacks of tests have no gateway.
choose_gateway_settings() {
    [[ -z ${STACK[gateway_key]:-} ]] || return 0
    printf 'gateway_port=%s\ngateway_key=%s\n' "$(free_ports 1)" "$(random_secret)" >>"$STATE/settings"
    load_state
}

start_gateway() {
    choose_gateway_settings
    if ! runs_current_build gateway; then
        stop_gateway
        require_free_port gateway "${STACK[gateway_port]}"
        say "Starting a gateway; its log is $STATE/gateway.log"
        SANDQ_API_KEY='' SANDQ_AUDIT_KEY=${STACK[gateway_key]} \
            spawn_sandq gateway --listen "127.0.0.1:${STACK[gateway_port]}"
    fi
    await_ready gateway 60 grep -q 'listening on' "$STATE/gateway.log"
}

stop_gateway() { stop_process gateway TERM 10; }

print_page() {
    is_running gateway || die "no gateway is running; run 'scripts/dev up' first"
    echo "The page: http://127.0.0.1:${STACK[gateway_port]}/ui/"
    echo "Its key:  ${STACK[gateway_key]}"
}
