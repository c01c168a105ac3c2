# shellcheck shell=bash
# The linters that Debian does not package, pinned, and kept in the cache folder.

RUFF_VERSION=0.17.8
MYPY_VERSION=2.5.0
PYTHON_TOOLS=$CACHE/ruff-$RUFF_VERSION-mypy-$MYPY_VERSION

BIOME_VERSION=2.4.10
BIOME_BUILD=hb17b654_0
BIOME_SHA256=0458ee4dd1ba5b25fba05b00f41222fd4537f24c09bacba898c0cfabc0a5fe92

install_python_tools() {
    [[ ! -f $PYTHON_TOOLS/complete ]] || return 0
    install_packages python3-venv
    say "Installing ruff $RUFF_VERSION and mypy $MYPY_VERSION from PyPI into $PYTHON_TOOLS"
    /usr/bin/python3 -m venv --clear "$PYTHON_TOOLS"
    "$PYTHON_TOOLS/bin/pip" install --quiet --disable-pip-version-check \
        "ruff==$RUFF_VERSION" "mypy==$MYPY_VERSION"
    touch "$PYTHON_TOOLS/complete"
}

# Another version would format differently, so the one on PATH is used only if it matches.
biome_program() {
    if have biome && [[ $(biome --version) == *" $BIOME_VERSION" ]]; then
        command -v biome
    else
        conda_program biome "$BIOME_VERSION" "$BIOME_BUILD" "$BIOME_SHA256"
    fi
}
