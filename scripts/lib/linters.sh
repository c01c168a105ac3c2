# shellcheck shell=bash
# The linters that Debian does not package, pinned, and kept in the cache folder.

RUFF_VERSION=0.17.8
MYPY_VERSION=2.5.0
PYTHON_TOOLS=$CACHE/ruff-$RUFF_VERSION-mypy-$MYPY_VERSION

BIOME_VERSION=2.4.10
BIOME_PACKAGE=biome-$BIOME_VERSION-hb17b654_0
BIOME_SHA256=0458ee4dd1ba5b25fba05b00f41222fd4537f24c09bacba898c0cfabc0a5fe92
BIOME_FOLDER=$CACHE/biome-$BIOME_VERSION

install_python_tools() {
    [[ ! -f $PYTHON_TOOLS/complete ]] || return 0
    install_packages python3-venv
    say "Installing ruff $RUFF_VERSION and mypy $MYPY_VERSION from PyPI into $PYTHON_TOOLS"
    /usr/bin/python3 -m venv --clear "$PYTHON_TOOLS"
    "$PYTHON_TOOLS/bin/pip" install --quiet --disable-pip-version-check \
        "ruff==$RUFF_VERSION" "mypy==$MYPY_VERSION"
    touch "$PYTHON_TOOLS/complete"
}

# A conda package is a zip file around a tar file, so no conda client is needed.
unpack_biome() {
    local archive=$BIOME_FOLDER/package.conda
    install_packages curl ca-certificates unzip zstd
    mkdir -p "$BIOME_FOLDER"
    download "https://conda.anaconda.org/conda-forge/linux-64/$BIOME_PACKAGE.conda" \
        "$BIOME_SHA256" "$archive"
    unzip -p "$archive" "pkg-$BIOME_PACKAGE.tar.zst" | tar -x --zstd -C "$BIOME_FOLDER" bin/biome
    rm "$archive"
}

install_biome() {
    [[ ! -f $BIOME_FOLDER/complete ]] || return 0
    say "Installing biome $BIOME_VERSION from conda-forge into $BIOME_FOLDER"
    rm -rf "$BIOME_FOLDER"
    if [[ $(uname -m) == x86_64 ]]; then
        unpack_biome
    elif have micromamba; then
        micromamba create -q -y -p "$BIOME_FOLDER" -c conda-forge "biome=$BIOME_VERSION" >&2
    else
        die "on $(uname -m), put biome $BIOME_VERSION or micromamba on PATH"
    fi
    touch "$BIOME_FOLDER/complete"
}

# Another version would format differently, so the one on PATH is used only if it matches.
biome_program() {
    if have biome && [[ $(biome --version) == *" $BIOME_VERSION" ]]; then
        command -v biome
    else
        locked biome install_biome
        echo "$BIOME_FOLDER/bin/biome"
    fi
}
