# shellcheck shell=bash
# Builds the recipes of config/images into the Docker engine.

DEFAULT_IMAGES=(node bash python)
DEBIAN_MIRROR=${SANDQ_DEBIAN_MIRROR:-http://deb.debian.org/debian}
DEBIAN_SECURITY_MIRROR=${SANDQ_DEBIAN_SECURITY_MIRROR:-http://deb.debian.org/debian-security}
KEYRING_PACKAGE=pool/main/d/debian-archive-keyring/debian-archive-keyring_2025.1_all.deb
KEYRING_SHA256=9ea7778e443144ca490668737a8ab22dd3e748bb99e805e22ec055abeb3c7fac

# Without comments, so that rewording one does not rebuild the image.
recipe_lines() {
    grep -hvE '^\s*(#|$)' "$ROOT/config/images/base.inc" "$ROOT/config/images/$1.recipe"
}

recipe_values() { recipe_lines "$1" | sed -n "s/^$2: *//p"; }

recipe_hash() { recipe_lines "$1" | sha256sum | cut -c1-12; }

validate_recipe() {
    local unknown
    [[ -f $ROOT/config/images/$1.recipe ]] ||
        die "no image '$1'; config/images has: $(basename -s .recipe "$ROOT"/config/images/*.recipe | xargs)"
    if unknown=$(recipe_lines "$1" | grep -vE '^(suite|packages|env|exclude|keep|prepare|check): '); then
        die "the recipe of '$1' has an unknown line: $unknown"
    fi
}

# Prints the path of a keyring that verifies SUITE. Ubuntu's is too old, or absent, and then
# Debian's own is unpacked into SCRATCH.
debian_keyring() {
    local suite=$1 scratch=$2 keyring=/usr/share/keyrings/debian-archive-keyring.gpg
    if compgen -G "/usr/share/keyrings/debian-archive-$suite-automatic.*" >/dev/null; then
        echo "$keyring"
        return
    fi
    download "$DEBIAN_MIRROR/$KEYRING_PACKAGE" "$KEYRING_SHA256" "$scratch/keyring.deb"
    mkdir -m 755 "$scratch/keyring"
    dpkg-deb --extract "$scratch/keyring.deb" "$scratch/keyring"
    echo "$scratch/keyring$keyring"
}

# Writes the root file system of image NAME to SCRATCH/root.tar.
bootstrap_root() {
    local name=$1 scratch=$2 suite keyring filters
    suite=$(recipe_values "$name" suite | tail -n 1)
    keyring=$(debian_keyring "$suite" "$scratch")
    mapfile -t filters < <(
        recipe_values "$name" exclude | sed 's/^/--dpkgopt=path-exclude=/'
        recipe_values "$name" keep | sed 's/^/--dpkgopt=path-include=/'
    )
    recipe_values "$name" prepare >"$scratch/prepare"
    # The last hook removes what mmdebstrap copies from this machine, and the mirror's address.
    # shellcheck disable=SC2016
    as_root mmdebstrap --mode=root --variant=essential --format=tar "${filters[@]}" \
        --include="$(recipe_values "$name" packages | xargs | tr ' ' ,)" \
        --aptopt='Acquire::Retries "3"' \
        --customize-hook="chroot \"\$1\" bash -e <${scratch@Q}/prepare" \
        --customize-hook='cd "$1" && rm -f etc/resolv.conf etc/hostname etc/apt/sources.list' \
        "$suite" - \
        "deb [signed-by=$keyring] $DEBIAN_MIRROR $suite main" \
        "deb [signed-by=$keyring] $DEBIAN_SECURITY_MIRROR $suite-security main" \
        </dev/null >"$scratch/root.tar"
}

# Runs the recipe's checks as a job would run: unprivileged, offline, on a read-only root.
check_image() {
    local name=$1 id=$2 check
    while IFS= read -r check; do
        if ! timeout 300 docker run --rm --read-only --network none --user 65534 --tmpfs /tmp \
            --env HOME=/tmp "$id" bash -c "$check" </dev/null; then
            docker rmi "$id" >/dev/null
            die "the $name image fails its check: $check"
        fi
    done < <(recipe_values "$name" check)
}

# The tag comes last, so that an interrupted build is never taken for a finished one.
build_image() (
    local name=$1 tag=$2 scratch changes id
    say "Building $tag from Debian's packages (a few minutes, once)"
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    # apt reads the keyring as its own user.
    chmod 711 "$scratch"
    (umask 022 && bootstrap_root "$name" "$scratch")
    mapfile -t changes < <(recipe_values "$name" env | sed 's/^/--change=ENV /')
    id=$(docker import "${changes[@]}" --change='CMD ["/bin/bash"]' "$scratch/root.tar")
    check_image "$name" "$id"
    docker tag "$id" "$tag"
)

ensure_image() {
    local name=$1 tag
    tag=sandq.local/$name:$(recipe_hash "$name")
    docker image inspect "$tag" &>/dev/null || build_image "$name" "$tag"
    docker tag "$tag" "sandq.local/$name:latest"
    say "Image $tag is ready"
}

# ensure_images [NAME...]
ensure_images() {
    local name
    (($#)) || set -- "${DEFAULT_IMAGES[@]}"
    for name; do validate_recipe "$name"; done
    for name; do locked "image-$name" ensure_image "$name"; done
}
