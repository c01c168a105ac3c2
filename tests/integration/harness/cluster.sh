#!/usr/bin/env bash
# A RabbitMQ cluster of three nodes in $SANDQ_DEV_DIR, for cluster.py.
# shellcheck source-path=SCRIPTDIR/../../../scripts/lib

LIB=$(dirname "$(realpath "${BASH_SOURCE[0]}")")/../../../scripts/lib
source "$LIB/common.sh"
source "$LIB/state.sh"
source "$LIB/process.sh"
source "$LIB/broker.sh"

NODES=(node0 node1 node2)

seed_settings() {
    echo "cluster_formation.peer_discovery_backend = classic_config"
    echo "cluster_formation.classic_config.nodes.1 = ${NODES[0]}@localhost"
}

# Prints each node's URL. One node at a time, so that each finds a cluster to join.
command_start() {
    local node ports
    open_state
    for node in "${NODES[@]}"; do
        start_port_mapper
        mapfile -t ports < <(free_ports 2)
        seed_settings | configure_node "$node" "${ports[0]}"
        spawn_node "$node" "${ports[1]}"
        await_node "$node"
        echo "amqp://sandq:${STACK[broker_password]}@127.0.0.1:${ports[0]}/%2f"
    done
}

# Prints each queue and its leader, as the last node sees them.
command_leaders() {
    local environment
    load_state
    mapfile -t environment < <(node_environment "${NODES[-1]}")
    as_server "${environment[@]}" "$RABBITMQ_BIN/rabbitmqctl" --silent list_queues name leader
}

command_kill() { stop_process "$1" KILL 60; }

command_destroy() {
    local name
    for name in "${NODES[@]}" epmd; do command_kill "$name"; done
    rm -rf "$STATE"
}

: "${SANDQ_DEV_DIR:?must name a folder for the cluster}"
"command_$1" "${@:2}"
