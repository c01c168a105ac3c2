# shellcheck shell=bash
# The table of `sandq images list`.

declare -A IMAGE_IDS IMAGE_SIZES PROMISED_VERSIONS

# One call for them all, since each takes the docker command a while.
read_built_images() {
    local listing tag id size
    listing=$(docker images --format '{{.Repository}}:{{.Tag}} {{.ID}} {{.Size}}' 'sandq.local/*')
    while read -r tag id size; do
        [[ -z $tag ]] || IMAGE_IDS[$tag]=$id IMAGE_SIZES[$tag]=$size
    done <<<"$listing"
}

# Prints the version, the size and the state. Jobs run on "latest", so that is the one to judge.
describe_image() {
    local tag=$1 latest=${1%:*}:latest name version
    name=${latest##*/}
    version=${PROMISED_VERSIONS[${name%:*}]:--}
    if [[ -z ${IMAGE_IDS[$latest]:-} ]]; then
        echo "$version - not built"
        return
    fi
    version=$(image_label "$latest" "$VERSION_LABEL")
    if [[ ${IMAGE_IDS[$latest]} == "${IMAGE_IDS[$tag]:-}" ]]; then
        echo "${version:--} ${IMAGE_SIZES[$latest]} ready"
    else
        echo "${version:--} ${IMAGE_SIZES[$latest]} built from another recipe"
    fi
}

# list_images [NAME=VERSION]...: those versions are shown for images that are not built.
list_images() {
    local pair name tag version size state format='%-12s %-37s %-8s %7s  %s\n'
    for pair; do PROMISED_VERSIONS[${pair%%=*}]=${pair#*=}; done
    read_built_images
    # shellcheck disable=SC2059
    {
        printf "$format" NAME IMAGE VERSION SIZE STATE
        for name in $(recipe_names); do
            tag=$(image_tag "$(find_recipe "$name")")
            read -r version size state < <(describe_image "$tag")
            printf "$format" "$name" "$tag" "$version" "$size" "$state"
        done
    }
}
