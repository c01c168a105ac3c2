# shellcheck shell=bash
# A recipe with `from` adds folders of other images to one image, and so takes only seconds.

PARTS_LABEL=sandq.parts
# With it, a worker mounts no language's tools over the image's own.
TOOLS_LABEL=sandq.tools

# Prints the names of the images that RECIPE combines, if it does. That of `from` is the first.
recipe_parts() {
    { recipe_values "$1" from && recipe_values "$1" copy; } | awk '!seen[$1]++ { print $1 }'
}

part_tag() { image_tag "$(find_recipe "$1")"; }

image_label() { docker image inspect --format "{{index .Config.Labels \"$2\"}}" "$1"; }

part_ids() {
    local part
    for part in $(recipe_parts "$1"); do image_id "$(part_tag "$part")"; done | xargs
}

# A part that was built again has the same tag, but perhaps a security fix.
has_current_parts() {
    [[ -z $(recipe_parts "$1") || $(image_label "$2" "$PARTS_LABEL") == "$(part_ids "$1")" ]]
}

# copy_from_part CONTAINER NAME PATH...
copy_from_part() (
    local path part
    part=$(docker create "$(part_tag "$2")")
    trap 'docker rm "$part" >/dev/null' EXIT
    for path in "${@:3}"; do
        docker cp "$part:$path" - | docker cp - "$1:$(dirname "$path")"
    done
)

# Prints the recipe's own variables, with each {NAME} replaced by that part's version.
combined_variables() {
    local part lines
    lines=$(own_recipe_lines "$1" | sed -n 's/^env: *//p')
    for part in $(recipe_parts "$1"); do
        lines=${lines//"{$part}"/$(image_label "$(part_tag "$part")" "$VERSION_LABEL")}
    done
    [[ -z $lines ]] || echo "$lines"
}

# Leaves the new image's id in SCRATCH/id.
combine_parts() (
    local recipe=$1 scratch=$2 container words changes
    container=$(docker create "$(part_tag "$(recipe_values "$recipe" from)")")
    trap 'docker rm "$container" >/dev/null' EXIT
    while read -ra words; do
        copy_from_part "$container" "${words[@]}"
    done < <(recipe_values "$recipe" copy)
    mapfile -t changes < <(combined_variables "$recipe" | sed 's/^/--change=ENV /')
    changes+=("--change=LABEL $PARTS_LABEL=\"$(part_ids "$recipe")\"")
    if [[ " $(recipe_values "$recipe" copy | xargs) " == *' /.sandq-tools '* ]]; then
        changes+=("--change=LABEL $TOOLS_LABEL=own")
    fi
    docker commit "${changes[@]}" "$container" >"$scratch/id"
)
