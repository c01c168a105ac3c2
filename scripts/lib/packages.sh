# shellcheck shell=bash
# The Debian packages that each task needs, and the one thing that is not installed: Docker.

BUILD_PACKAGES=(build-essential pkg-config librabbitmq-dev libcurl4-openssl-dev libcjson-dev
    libpq-dev libconfig-dev libcmocka-dev libssl-dev libmicrohttpd-dev libarchive-dev)
IMAGE_PACKAGES=(mmdebstrap curl ca-certificates)
TEST_PACKAGES=(python3-pytest python3-pytest-xdist python3-pika python3-psycopg2 python3-venv
    python3-jsonschema python3-yaml docker-registry busybox-static musl-tools git groff-base systemd
    amqp-tools curl jq ruby-bunny php-cli php-amqplib golang-go
    golang-github-rabbitmq-amqp091-go-dev pgbouncer)

is_installed() { [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null) == installed* ]]; }

install_packages() {
    local package missing=()
    have dpkg-query || die "only Debian and Ubuntu are set up automatically; this step needs: $*"
    for package; do is_installed "$package" || missing+=("$package"); done
    ((${#missing[@]})) || return 0
    say "Installing with apt (no service will be started): ${missing[*]}"
    locked apt as_root "$ROOT/scripts/lib/apt-install" "${missing[@]}" >&2
}

# A server is left out when its programs are already there, whoever installed them.
server_packages() {
    echo openssl
    [[ -n ${SANDQ_RABBITMQ_BIN:-} ]] || echo rabbitmq-server
    [[ -n $(postgres_bin) ]] || echo postgresql
}

# Debian's compose clashes with the plugin that comes with Docker's own packages.
test_packages() {
    printf '%s\n' "${TEST_PACKAGES[@]}"
    docker compose version &>/dev/null || echo docker-compose
}

# install_groups build|images|servers|test...
install_groups() {
    local group packages=()
    for group; do
        case $group in
        build) packages+=("${BUILD_PACKAGES[@]}") ;;
        images) packages+=("${IMAGE_PACKAGES[@]}") ;;
        servers) mapfile -t -O "${#packages[@]}" packages < <(server_packages) ;;
        test) mapfile -t -O "${#packages[@]}" packages < <(test_packages) ;;
        *) die "no package group '$group'; there are build, images, servers and test" ;;
        esac
    done
    install_packages "${packages[@]}"
}

require_docker() {
    local answer
    have docker || die "Docker is not installed. Run 'sudo apt-get install docker.io', then" \
        "'sudo usermod -aG docker $(id -un)', and log in again."
    answer=$(timeout 30 docker version --format '{{.Server.Version}}' 2>&1) && return
    printf '%s\n' "$answer" >&2
    if [[ $answer == *'permission denied'* ]]; then
        die "you may not use Docker. Run 'sudo usermod -aG docker $(id -un)' and log in again."
    fi
    die "the Docker engine does not answer. Start it ('sudo systemctl start docker')," \
        "or set DOCKER_HOST."
}
