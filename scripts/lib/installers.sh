# shellcheck shell=bash
# This machine's pip and npm settings, as the settings of sandq's installers.

first_of() {
    local value
    for value; do
        case $value in
        '' | null | undefined) ;;
        *) echo "$value" && return ;;
        esac
    done
}

# pip_setting LISTING KEY: in pip's own order of precedence.
pip_setting() {
    local section values=()
    for section in :env: install global; do
        values+=("$(sed -n "s/^$section\.$2='\(.*\)'\$/\1/p" <<<"$1")")
    done
    first_of "${values[@]}"
}

# npm_setting LISTING KEY
npm_setting() { sed -n "s/^$2=//p" <<<"$1"; }

is_on_loopback() {
    [[ $1 =~ ^([a-z0-9]+://)?([^/]*@)?(localhost|127\.[0-9.]+|\[::1\])(:[0-9]+)?(/|$) ]]
}

print_if_set() { [[ -z $2 ]] || echo "$1=$2"; }

# Prints NAME=VALUE lines. A machine without pip or npm still has the variables that they read.
installer_environment() {
    local pip npm pip_index npm_index ca_file proxy
    pip=$(pip config list 2>/dev/null || python3 -m pip config list 2>/dev/null || true)
    npm=$(npm config get registry cafile https-proxy proxy 2>/dev/null || true)
    pip_index=$(first_of "${PIP_INDEX_URL:-}" "$(pip_setting "$pip" index-url)")
    npm_index=$(first_of "$(npm_setting "$npm" registry)" "${npm_config_registry:-}" \
        "${NPM_CONFIG_REGISTRY:-}")
    ca_file=$(first_of "${PIP_CERT:-}" "$(pip_setting "$pip" cert)" \
        "$(npm_setting "$npm" cafile)" "${NODE_EXTRA_CA_CERTS:-}" "${SSL_CERT_FILE:-}")
    proxy=$(first_of "$(pip_setting "$pip" proxy)" "$(npm_setting "$npm" https-proxy)" \
        "$(npm_setting "$npm" proxy)" "${https_proxy:-}" "${HTTPS_PROXY:-}")

    print_if_set SANDQ_INSTALLERS_PIP_INDEX "$pip_index"
    print_if_set SANDQ_INSTALLERS_NPM_INDEX "$npm_index"
    if [[ -f $ca_file ]]; then echo "SANDQ_DEPENDENCIES_CA_FILE=$ca_file"; fi
    print_if_set SANDQ_DEPENDENCIES_PROXY "$proxy"
    # On a bridge, the installer's loopback would be its own.
    if is_on_loopback "$pip_index" || is_on_loopback "$npm_index" || is_on_loopback "$proxy"; then
        echo SANDQ_DEPENDENCIES_NETWORK=host
    fi
}
