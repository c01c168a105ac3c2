# shellcheck shell=bash
# A stack's RabbitMQ. Its nodes share one port mapper and one cookie, so they can form a cluster.

# Not the wrappers in /usr/sbin, which switch to the system broker's user and folders.
RABBITMQ_BIN=${SANDQ_RABBITMQ_BIN:-/usr/lib/rabbitmq/bin}

# Busy-waiting schedulers would take the cores that jobs need.
ERLANG_FLAGS='+sbwt none +sbwtdcpu none +sbwtdio none -start_epmd false'
ERLANG_FLAGS+=' -kernel inet_dist_use_interface {127,0,0,1}'

start_port_mapper() {
    local port=${STACK[epmd_port]}
    if ! is_running epmd; then
        require_free_port epmd "$port"
        spawn epmd "${AS_SERVER[@]}" "PATH=$RABBITMQ_BIN:$PATH" epmd -address 127.0.0.1 -port "$port"
    fi
    await_ready epmd 30 is_listening "$port"
}

# configure_node NAME AMQP_PORT: standard input holds further lines of rabbitmq.conf.
configure_node() {
    local home=$STATE/rabbitmq
    server_folder "$home"
    as_server mkdir -p "$home/$1"
    [[ -s $home/.erlang.cookie ]] || random_secret | server_file "$home/.erlang.cookie"
    server_file "$home/$1/enabled_plugins" <<<'[].'
    {
        echo "listeners.tcp.default = 127.0.0.1:$2"
        echo "default_user = sandq"
        echo "default_pass = ${STACK[broker_password]}"
        cat
    } | server_file "$home/$1/rabbitmq.conf"
}

# Prints the NAME=VALUE lines that keep node NAME, or rabbitmqctl, off the system broker's files.
node_environment() {
    local folder=$STATE/rabbitmq/$1
    cat <<EOF
HOME=$STATE/rabbitmq
PATH=$RABBITMQ_BIN:$PATH
ERL_EPMD_ADDRESS=127.0.0.1
ERL_EPMD_PORT=${STACK[epmd_port]}
ERL_CRASH_DUMP=$folder/erl_crash.dump
RABBITMQ_NODENAME=$1@localhost
RABBITMQ_CONF_ENV_FILE=$folder/rabbitmq-env.conf
RABBITMQ_CONFIG_FILE=$folder/rabbitmq.conf
RABBITMQ_CONFIG_FILES=$folder/conf.d
RABBITMQ_ADVANCED_CONFIG_FILE=$folder/advanced.config
RABBITMQ_ENABLED_PLUGINS_FILE=$folder/enabled_plugins
RABBITMQ_MNESIA_BASE=$folder/data
RABBITMQ_LOG_BASE=$folder/log
RABBITMQ_LOGS=-
RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=$ERLANG_FLAGS
RABBITMQ_CTL_ERL_ARGS=$ERLANG_FLAGS
EOF
}

# spawn_node NAME CLUSTER_PORT: does not wait, since a cluster's nodes must start together.
spawn_node() {
    local environment
    mapfile -t environment < <(node_environment "$1")
    start_port_mapper
    # RUNNING_UNDER_SYSTEMD makes the start script exec, so that the recorded pid is the node's.
    spawn "$1" "${AS_SERVER[@]}" "${environment[@]}" "RABBITMQ_DIST_PORT=$2" \
        RUNNING_UNDER_SYSTEMD=true "$RABBITMQ_BIN/rabbitmq-server"
}

await_node() { await_ready "$1" 180 grep -q 'Server startup complete' "$STATE/$1.log"; }

stop_node() { stop_process "$1" TERM 60; }

broker_tls_settings() {
    uses_tls || return 0
    cat <<EOF
listeners.ssl.default = 127.0.0.1:${STACK[amqps_port]}
ssl_options.cacertfile = $STATE/tls/ca.pem
ssl_options.certfile = $STATE/tls/server.pem
ssl_options.keyfile = $STATE/tls/server.key
ssl_options.verify = verify_none
EOF
}

start_broker() {
    local port=${STACK[amqp_port]}
    [[ -x $RABBITMQ_BIN/rabbitmq-server ]] ||
        die "RabbitMQ is not in '$RABBITMQ_BIN'; run 'scripts/dev install'"
    if ! is_running broker; then
        say "Starting RabbitMQ on 127.0.0.1:$port"
        require_free_port broker "$port"
        broker_tls_settings | configure_node broker "$port"
        spawn_node broker "${STACK[cluster_port]}"
    fi
    # Not by its log: after a restart, a burst of warnings about deleted queues can make it drop the
    # line that says so. Its listeners are the last part to start.
    await_ready broker 180 is_listening "$port"
    if uses_tls; then await_ready broker 180 is_listening "${STACK[amqps_port]}"; fi
}

stop_broker() {
    stop_node broker
    stop_process epmd TERM 10
}
