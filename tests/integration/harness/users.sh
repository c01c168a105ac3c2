#!/usr/bin/env bash
# usage: users.sh ERLANG-EXPRESSION
# Evaluates it on the broker of the stack in $SANDQ_DEV_DIR, for users.py.
# shellcheck source-path=SCRIPTDIR/../../../scripts/lib

LIB=$(dirname "$(realpath "${BASH_SOURCE[0]}")")/../../../scripts/lib
source "$LIB/common.sh"
source "$LIB/state.sh"
source "$LIB/process.sh"
source "$LIB/broker.sh"

load_state
mapfile -t environment < <(node_environment broker)
quietly as_server "${environment[@]}" "$RABBITMQ_BIN/rabbitmqctl" eval "$1"
