# shellcheck shell=bash
# A stack's PostgreSQL.

# The folder of the newest installed server, or nothing.
postgres_bin() {
    if [[ -n ${SANDQ_POSTGRES_BIN:-} ]]; then
        echo "$SANDQ_POSTGRES_BIN"
    else
        { compgen -G '/usr/lib/postgresql/*/bin/initdb' || true; } | sort -V | sed -n '$s,/initdb$,,p'
    fi
}

database_settings() {
    cat <<EOF
listen_addresses = '127.0.0.1'
port = ${STACK[database_port]}
unix_socket_directories = ''
max_connections = 200
EOF
    uses_tls || return 0
    cat <<EOF
ssl = on
ssl_cert_file = '$STATE/tls/server.pem'
ssl_key_file = '$STATE/tls/server.key'
EOF
}

# Built under another name, so that an interrupted attempt is not taken for a cluster.
create_database() {
    local bin=$1 folder=$STATE/database
    server_folder "$folder"
    as_server rm -rf "$folder/new"
    server_file "$folder/password" <<<"${STACK[database_password]}"
    quietly as_server "$bin/initdb" --pgdata="$folder/new" --username=sandq \
        --pwfile="$folder/password" --auth=scram-sha-256 --encoding=UTF8 --locale=C.UTF-8
    quietly as_server "$bin/postgres" --single -D "$folder/new" -c exit_on_error=on postgres \
        <<<'CREATE DATABASE sandq'
    database_settings | server_file "$folder/new/postgresql.auto.conf"
    as_server rm "$folder/password"
    as_server mv "$folder/new" "$folder/data"
}

start_database() {
    local bin port=${STACK[database_port]}
    bin=$(postgres_bin)
    [[ -x $bin/postgres ]] || die "PostgreSQL is not in '$bin'; run 'scripts/dev install'"
    if ! is_running database; then
        say "Starting PostgreSQL on 127.0.0.1:$port"
        require_free_port database "$port"
        [[ -d $STATE/database/data ]] || create_database "$bin"
        spawn database "${AS_SERVER[@]}" "$bin/postgres" -D "$STATE/database/data"
    fi
    await_ready database 120 as_server "$bin/pg_isready" -q -h 127.0.0.1 -p "$port" -U sandq
}

# SIGINT is the fast shutdown; SIGTERM would wait for every client to leave.
stop_database() { stop_process database INT 60; }
