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

recipe_files() {
    local file
    for file in $(recipe_values "$1" files); do echo "$ROOT/config/images/$file"; done
}

recipe_hash() {
    { recipe_lines "$1" && recipe_files "$1" | xargs -rd '\n' cat; } | sha256sum | cut -c1-12
}

# A recipe that is a link to another shares its image.
image_name() { basename "$(realpath "$ROOT/config/images/$1.recipe")" .recipe; }

validate_recipe() {
    local unknown file keys='suite|packages|wheels|files|env|exclude|keep|prepare|check'
    [[ -f $ROOT/config/images/$1.recipe ]] ||
        die "no image '$1'; config/images has: $(basename -s .recipe "$ROOT"/config/images/*.recipe | xargs)"
    if unknown=$(recipe_lines "$1" | grep -vE "^($keys): "); then
        die "the recipe of '$1' has an unknown line: $unknown"
    fi
    while IFS= read -r file; do
        [[ -f $file ]] || die "the recipe of '$1' names a file that is missing: $file"
    done < <(recipe_files "$1")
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

# Gathers the recipe's files and wheels in FOLDER. This machine's pip fetches the wheels, since it
# knows the index and the certificates.
gather_inputs() {
    local name=$1 folder=$2 wheels
    mkdir "$folder"
    recipe_files "$name" | xargs -rd '\n' cp -t "$folder"
    wheels=$(recipe_values "$name" wheels)
    [[ -n $wheels ]] || return 0
    install_packages python3-venv
    quietly /usr/bin/python3 -m venv "$folder.venv"
    quietly "$folder.venv/bin/pip" download --only-binary=:all: --no-deps --require-hashes \
        --dest "$folder" --requirement /dev/stdin <<<"$wheels"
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
    gather_inputs "$name" "$scratch/inputs"
    { echo 'cd /inputs' && recipe_values "$name" prepare; } >"$scratch/prepare"
    # The last hook removes what mmdebstrap copies from this machine, and the mirror's address.
    # shellcheck disable=SC2016
    as_root mmdebstrap --mode=root --variant=essential --format=tar "${filters[@]}" \
        --include="$(recipe_values "$name" packages | xargs | tr ' ' ,)" \
        --aptopt='Acquire::Retries "3"' \
        --customize-hook="cp -r ${scratch@Q}/inputs \"\$1\"" \
        --customize-hook="chroot \"\$1\" bash -e <${scratch@Q}/prepare" \
        --customize-hook='cd "$1" && rm -rf inputs etc/resolv.conf etc/hostname etc/apt/sources.list' \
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
    for name; do
        name=$(image_name "$name")
        locked "image-$name" ensure_image "$name"
    done
}
