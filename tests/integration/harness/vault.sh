#!/usr/bin/env bash
# Prints the path of HashiCorp Vault, from conda-forge: pinned, and kept in the cache folder.
# shellcheck source-path=SCRIPTDIR/../../../scripts/lib

LIB=$(dirname "$(realpath "${BASH_SOURCE[0]}")")/../../../scripts/lib
source "$LIB/common.sh"
source "$LIB/packages.sh"

VERSION=2.0.1
PACKAGE=vault-$VERSION-hfc2019e_0
SHA256=c76ca68dffd0ef1a685e5261e1e4ab9b40afc7e45ddc599b39cd65eddaef3f95
FOLDER=$CACHE/vault-$VERSION

unpack_vault() {
    install_packages curl ca-certificates unzip zstd
    mkdir -p "$FOLDER"
    download "https://conda.anaconda.org/conda-forge/linux-64/$PACKAGE.conda" "$SHA256" "$FOLDER/zip"
    unzip -p "$FOLDER/zip" "pkg-$PACKAGE.tar.zst" | tar -x --zstd -C "$FOLDER" bin/vault
    rm "$FOLDER/zip"
}

install_vault() {
    [[ ! -f $FOLDER/complete ]] || return 0
    say "Installing Vault $VERSION from conda-forge into $FOLDER"
    rm -rf "$FOLDER"
    if [[ $(uname -m) == x86_64 ]]; then
        unpack_vault
    elif have micromamba; then
        micromamba create -q -y -p "$FOLDER" -c conda-forge "vault=$VERSION" >&2
    else
        die "on $(uname -m), put micromamba on PATH"
    fi
    touch "$FOLDER/complete"
}

locked vault install_vault
echo "$FOLDER/bin/vault"
