#!/usr/bin/env bash
# Prints the path of HashiCorp Vault, from conda-forge: pinned, and kept in the cache folder.
# shellcheck source-path=SCRIPTDIR/../../../scripts/lib

LIB=$(dirname "$(realpath "${BASH_SOURCE[0]}")")/../../../scripts/lib
source "$LIB/common.sh"
source "$LIB/packages.sh"
source "$LIB/conda.sh"

conda_program vault 2.0.1 hfc2019e_0 \
    c76ca68dffd0ef1a685e5261e1e4ab9b40afc7e45ddc599b39cd65eddaef3f95
