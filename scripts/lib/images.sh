# shellcheck shell=bash
# Builds recipes, those of config/images or a user's own, into the Docker engine.

source "$ROOT/scripts/lib/combined_images.sh"
source "$ROOT/scripts/lib/conda_lock.sh"
source "$ROOT/scripts/lib/progress.sh"

DEFAULT_IMAGES=(node bash python workspace)
DEBIAN_MIRROR=${SANDQ_DEBIAN_MIRROR:-http://deb.debian.org/debian}
DEBIAN_SECURITY_MIRROR=${SANDQ_DEBIAN_SECURITY_MIRROR:-http://deb.debian.org/debian-security}
KEYRING_PACKAGE=pool/main/d/debian-archive-keyring/debian-archive-keyring_2025.1_all.deb
KEYRING_SHA256=9ea7778e443144ca490668737a8ab22dd3e748bb99e805e22ec055abeb3c7fac
RECIPES=$ROOT/config/images
VERSION_LABEL=sandq.version

# Without comments, so that rewording one does not rebuild the image.
# A BOM and CRLF make no difference either.
own_recipe_lines() { sed -s '1s/^\xef\xbb\xbf//; s/\r$//' "$@" | grep -vE '^\s*(#|$)'; }

recipe_lines() { own_recipe_lines "$RECIPES/base.inc" "$1"; }

recipe_values() { recipe_lines "$1" | sed -n "s/^$2: *//p"; }

recipe_files() {
    local file
    for file in $(recipe_values "$1" files); do echo "${1%/*}/$file"; done
}

recipe_hash() {
    local lock part
    lock=$(conda_lock_path "$1")
    {
        recipe_lines "$1"
        recipe_files "$1" | xargs -rd '\n' cat
        [[ ! -f $lock ]] || cat "$lock"
        for part in $(recipe_parts "$1"); do part_tag "$part"; done
    } | sha256sum | cut -c1-12
}

image_name() { basename "$1" .recipe; }

image_tag() { echo "sandq.local/$(image_name "$1"):$(recipe_hash "$1")"; }

image_id() { docker image inspect --format '{{.Id}}' "$1" 2>/dev/null; }

recipe_names() { basename -s .recipe "$RECIPES"/*.recipe; }

# find_recipe NAME|FILE.recipe: prints its path. One that is a link to another shares its image.
find_recipe() {
    local recipe=$1
    if [[ $1 == *.recipe ]]; then
        [[ -f $recipe && -r $recipe ]] || die "cannot read the recipe $1"
    else
        recipe=$RECIPES/$1.recipe
        [[ -f $recipe ]] || die "no image '$1'; name a FILE.recipe, or one of: $(recipe_names | xargs)"
    fi
    realpath -- "$recipe"
}

validate_recipe() {
    local name unknown file part
    local keys='suite|packages|conda|wheels|download|files|env|exclude|keep|prepare|check|version'
    name=$(image_name "$1")
    [[ $name =~ ^[a-z0-9]+([._-][a-z0-9]+)*$ ]] ||
        die "'$name' cannot name an image; use small letters and digits, joined by . _ or -"
    [[ -z $(recipe_values "$1" from) ]] || keys='from|copy|env|check'
    if unknown=$(own_recipe_lines "$1" | grep -vE "^($keys): "); then
        die "the recipe of '$name' has an unknown line: $unknown"
    fi
    while IFS= read -r file; do
        [[ -f $file ]] || die "the recipe of '$name' names a file that is missing: $file"
    done < <(recipe_files "$1")
    (($(recipe_values "$1" from | wc -w) <= 1)) || die "the recipe of '$name' has several \`from\`"
    for part in $(recipe_parts "$1"); do
        [[ -f $RECIPES/$part.recipe ]] || die "the recipe of '$name' names no built-in image: $part"
    done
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

# Gathers the recipe's files, downloads and wheels in FOLDER. This machine's pip fetches the wheels,
# since it knows the index and the certificates.
gather_inputs() {
    local recipe=$1 folder=$2 url sha256 wheels
    mkdir "$folder"
    recipe_files "$recipe" | xargs -rd '\n' cp -t "$folder"
    while read -r url sha256; do
        download "$url" "$sha256" "$folder/${url##*/}"
    done < <(recipe_values "$recipe" download)
    wheels=$(recipe_values "$recipe" wheels)
    [[ -n $wheels ]] || return 0
    install_packages python3-venv
    quietly /usr/bin/python3 -m venv "$folder.venv"
    quietly "$folder.venv/bin/pip" download --only-binary=:all: --no-deps --require-hashes \
        --dest "$folder" --requirement /dev/stdin <<<"$wheels"
}

# Adds the recipe's conda packages to FOLDER, and prints the command that unpacks them there.
gather_conda_packages() {
    local recipe=$1 folder=$2 lock url sha256 names=()
    lock=$(conda_lock "$recipe")
    [[ -n $lock ]] || return 0
    mkdir "$folder/.conda"
    cp "$RECIPES/conda/unpack.sh" "$folder/.conda"
    while read -r url sha256; do
        say "${url##*/}"
        download "$url" "$sha256" "$folder/.conda/${url##*/}"
        names+=(".conda/${url##*/}")
    done < <(tail -n +2 <<<"$lock")
    echo "bash .conda/unpack.sh ${names[*]@Q}"
}

# Prints a command that leaves the toolchain's version in the image, if the recipe can tell it.
version_step() {
    local command
    command=$(recipe_values "$1" version | tail -n 1)
    [[ -z $command ]] || echo "env $(recipe_values "$1" env | xargs -d '\n' printf '%q ')" \
        "bash -c ${command@Q} </dev/null >/etc/sandq-version"
}

# read_version RECIPE TAR: prints what that step left.
read_version() {
    local version
    [[ -n $(recipe_values "$1" version) ]] || return 0
    version=$(tar -xOf "$2" --occurrence ./etc/sandq-version)
    [[ $version =~ ^[0-9][0-9A-Za-z.+-]{0,31}$ ]] ||
        die "the version command of '$(image_name "$1")' must print only a version, not ${version@Q}"
    echo "$version"
}

# Fills SCRATCH/inputs, and writes the script SCRATCH/prepare, which is to run in the image.
gather_for_image() {
    local recipe=$1 scratch=$2
    umask 022
    gather_inputs "$recipe" "$scratch/inputs"
    {
        echo 'cd /inputs'
        gather_conda_packages "$recipe" "$scratch/inputs"
        recipe_values "$recipe" prepare
        version_step "$recipe"
    } >"$scratch/prepare"
}

# Writes the root file system of RECIPE's image to SCRATCH/root.tar.
bootstrap_root() {
    local recipe=$1 scratch=$2 suite keyring filters
    suite=$(recipe_values "$recipe" suite | tail -n 1)
    keyring=$(debian_keyring "$suite" "$scratch")
    mapfile -t filters < <(
        recipe_values "$recipe" exclude | sed 's/^/--dpkgopt=path-exclude=/'
        recipe_values "$recipe" keep | sed 's/^/--dpkgopt=path-include=/'
    )
    umask 022
    # The last hook removes what mmdebstrap copies from this machine, and the mirror's address.
    # shellcheck disable=SC2016
    as_root mmdebstrap --mode=root --variant=essential --format=tar "${filters[@]}" \
        --include="$(recipe_values "$recipe" packages | xargs | tr ' ' ,)" \
        --aptopt='Acquire::Retries "3"' --dpkgopt=force-unsafe-io \
        --customize-hook="cp -r ${scratch@Q}/inputs \"\$1\"" \
        --customize-hook="chroot \"\$1\" bash -ev <${scratch@Q}/prepare" \
        --customize-hook='cd "$1" && rm -rf inputs etc/resolv.conf etc/hostname etc/apt/sources.list' \
        "$suite" - \
        "deb [signed-by=$keyring] $DEBIAN_MIRROR $suite main" \
        "deb [signed-by=$keyring] $DEBIAN_SECURITY_MIRROR $suite-security main" \
        </dev/null >"$scratch/root.tar"
}

# Runs the recipe's checks as a job would run: unprivileged, offline, on a read-only root.
check_image() {
    local recipe=$1 id=$2 check
    while IFS= read -r check; do
        echo "$check"
        if ! timeout 300 docker run --rm --read-only --network none --user 65534 --tmpfs /tmp \
            --env HOME=/tmp "$id" bash -c "$check" </dev/null; then
            docker rmi "$id" >/dev/null
            die "the $(image_name "$recipe") image fails its check: $check"
        fi
    done < <(recipe_values "$recipe" check)
}

# Leaves the new image's id in SCRATCH/id.
import_root() {
    local recipe=$1 scratch=$2 changes version
    mapfile -t changes < <(recipe_values "$recipe" env | sed 's/^/--change=ENV /')
    version=$(read_version "$recipe" "$scratch/root.tar")
    [[ -z $version ]] || changes+=("--change=LABEL $VERSION_LABEL=$version")
    docker import "${changes[@]}" --change='CMD ["/bin/bash"]' "$scratch/root.tar" >"$scratch/id"
}

# build_from_packages RECIPE SCRATCH LOG
build_from_packages() {
    { have mmdebstrap && have curl; } || install_groups images
    # apt reads the keyring as its own user.
    chmod 711 "$2"
    begin_steps 4 "$3"
    step "Downloading" gather_for_image "$1" "$2"
    step "Installing and preparing" bootstrap_root "$1" "$2"
    step "Loading it into Docker" import_root "$1" "$2"
}

# The tag comes last, so that an interrupted build is never taken for a finished one.
build_image() (
    local recipe=$1 tag=$2 scratch log
    log=$CACHE/image-$(image_name "$recipe").log
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
    SECONDS=0
    if [[ -n $(recipe_parts "$recipe") ]]; then
        say "Building $tag"
        begin_steps 2 "$log"
        step "Combining $(recipe_parts "$recipe" | xargs)" combine_parts "$recipe" "$scratch"
    else
        say "Building $tag (a few minutes, once)"
        build_from_packages "$recipe" "$scratch" "$log"
    fi
    step "Checking" check_image "$recipe" "$(<"$scratch/id")"
    docker tag "$(<"$scratch/id")" "$tag"
) >&2

# ensure_image RECIPE true|false: the second says whether to build it even if it is current.
ensure_image() {
    local recipe=$1 rebuild=$2 tag
    tag=$(image_tag "$recipe")
    if $rebuild || ! image_id "$tag" >/dev/null || ! has_current_parts "$recipe" "$tag"; then
        build_image "$recipe" "$tag"
    fi
    docker tag "$tag" "${tag%:*}:latest"
    say "Image $tag is ready"
}

# ensure_images [--rebuild] [--all] [NAME|FILE.recipe]...
ensure_images() {
    local name names recipe recipes=() rebuild=false
    local -A ready=()
    if [[ ${1:-} == --rebuild ]]; then rebuild=true && shift; fi
    if [[ ${1:-} == --all ]]; then
        mapfile -t names < <(recipe_names)
        set -- "${names[@]}" "${@:2}"
    fi
    (($#)) || set -- "${DEFAULT_IMAGES[@]}"
    for name; do
        recipe=$(find_recipe "$name")
        validate_recipe "$recipe"
        recipes+=("$recipe")
    done
    # Two names may share a recipe, which --rebuild must not build twice.
    mapfile -t recipes < <(printf '%s\n' "${recipes[@]}" | awk '!seen[$0]++')
    for recipe in "${recipes[@]}"; do
        for name in $(recipe_parts "$recipe"); do
            [[ -v ready[$name] ]] || ensure_images "$name"
        done
        locked "image-$(image_name "$recipe")" ensure_image "$recipe" "$rebuild"
        ready[$(image_name "$recipe")]=true
    done
}
