# shellcheck shell=bash
# The Debian packages that each task needs, and the one thing that is not installed: Docker.

BUILD_PACKAGES=(build-essential pkg-config librabbitmq-dev libcurl4-openssl-dev libcjson-dev
    libpq-dev libconfig-dev libcmocka-dev libssl-dev libmicrohttpd-dev libarchive-dev libyaml-dev
    libwslay-dev zlib1g-dev)
IMAGE_PACKAGES=(mmdebstrap curl ca-certificates)
TEST_PACKAGES=(python3-pytest python3-pytest-xdist python3-pika python3-psycopg2 python3-venv
    python3-jsonschema python3-yaml docker-registry busybox-static musl-tools git groff-base systemd
    amqp-tools curl jq ruby-bunny php-cli php-amqplib golang-go
    golang-github-rabbitmq-amqp091-go-dev pgbouncer python3-websocket chromium chromium-driver
    python3-selenium)
BENCH_PACKAGES=(bubblewrap)

is_installed() { [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null) == installed* ]]; }

missing_packages() {
    local package
    for package; do is_installed "$package" || echo "$package"; done
}

install_packages() {
    local missing
    have dpkg-query || die "only Debian and Ubuntu are set up automatically; this step needs: $*"
    mapfile -t missing < <(missing_packages "$@")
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

# group_packages build|images|servers|test|bench...: prints their packages, one a line.
group_packages() {
    local group
    for group; do
        case $group in
        build) printf '%s\n' "${BUILD_PACKAGES[@]}" ;;
        images) printf '%s\n' "${IMAGE_PACKAGES[@]}" ;;
        servers) server_packages ;;
        test) test_packages ;;
        bench) printf '%s\n' "${BENCH_PACKAGES[@]}" ;;
        *) die "no package group '$group'; there are build, images, servers, test and bench" ;;
        esac
    done
}

install_groups() {
    local lines packages
    lines=$(group_packages "$@")
    mapfile -t packages <<<"$lines"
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
