# shellcheck shell=bash disable=SC2317 # Traps call the functions.
# A session's shell. It sources each turn, so variables, functions and the folder stay.
#
# A turn may define any name, so ours have a prefix, and `builtin` guards the likely victims.
# Descriptor 10 is init's socket; 11 and 12 keep the streams, in case a turn redirects them.

# Ends the turn with status $1. Bash cannot throw, so from now on a DEBUG trap turns each command
# into a `return`, until no function or sourced file is left.
__sandq_abandon() {
    [[ $__sandq_turn && ! $__sandq_status ]] || return 0
    __sandq_status=$1 __sandq_options=$-
    set +e -T
    trap '((${#BASH_SOURCE[@]} == 1)) || [[ ${FUNCNAME-} == __sandq_* ]] || return 0' DEBUG
}

exit() {
    { __sandq_exit "${1-$?}"; } 2>/dev/null
}

__sandq_exit() {
    ((BASHPID == $$)) || builtin exit "$1"
    if [[ $1 =~ ^(-?)([0-9]+)$ ]]; then
        __sandq_abandon $((${BASH_REMATCH[1]}10#${BASH_REMATCH[2]} & 255))
    else
        __sandq_abandon 2
    fi
}

__sandq_answer() {
    [[ $__sandq_turn ]] || return 0
    builtin echo "$__sandq_turn ${__sandq_status:-$1}" >&10
    __sandq_turn=
}

# Adds a folder of the session's packages to a search path, if it has that volume: after the
# session's own folders, and before the image's.
__sandq_add_folder() {
    [[ -d ${2%/*} && :${!1-}: != *:"$2":* ]] || return 0
    local own='' rest=${!1:+${!1}:}
    while [[ $rest == [!/]* || $rest == /@(sandbox|tmp|home)[/:]* ]]; do
        own+=${rest%%:*}: rest=${rest#*:}
    done
    builtin export "$1=$own$2${rest:+:${rest%:}}"
}

# Sets the variables that are for one turn, and notes in __sandq_undo how to take them back.
__sandq_set_variables() {
    local __sandq_entry __sandq_name __sandq_old
    while TMOUT='' IFS='' builtin read -r -d '' __sandq_entry; do
        __sandq_name=${__sandq_entry%%=*} __sandq_old="builtin unset -v ${__sandq_entry%%=*}"
        if [[ ${!__sandq_name+set} ]]; then
            builtin printf -v __sandq_old 'builtin export %s=%q' "$__sandq_name" "${!__sandq_name}"
            [[ ${!__sandq_name@a} == *x* ]] || __sandq_old+="; builtin export -n $__sandq_name"
        fi
        builtin export "${__sandq_entry?}" 2>&12 && __sandq_undo+=$__sandq_old$'\n'
    done </run/sandq/turn.env
}

# Answers the last turn, and waits for the next.
__sandq_next() {
    local __sandq_last=$? __sandq_flags=${__sandq_options:-$-} __sandq_words=()
    set +evxT
    # Not by a match, which under `nocasematch` would take -E for -e.
    local __sandq_errexit=
    [[ ${__sandq_flags#*e} == "$__sandq_flags" ]] || __sandq_errexit=on
    __sandq_status=${__sandq_status:-$__sandq_last}
    trap - DEBUG
    trap '{ __sandq_abandon 130; } 2>/dev/null' INT
    # This runs just before `set -e` would end the shell.
    trap '{ __sandq_failed $?; } 2>/dev/null' ERR
    trap '{ __sandq_restart $?; } 2>/dev/null' EXIT
    [[ ! $__sandq_undo ]] || builtin eval "$__sandq_undo"
    __sandq_undo=
    __sandq_answer "$__sandq_last"
    while __sandq_await_request && ((__sandq_words[0] == 0)); do
        __sandq_save "${__sandq_words[@]:2}" "$__sandq_errexit" "$@"
    done
    exec </run/sandq/stdin
    __sandq_add_folder PATH /deps/bin
    __sandq_add_folder PYTHONPATH /deps/site
    __sandq_add_folder PATH /node_modules/.bin
    [[ ${__sandq_words[1]-} != env ]] || __sandq_set_variables
    __sandq_status='' __sandq_options='' __sandq_turn=${__sandq_words[0]}
    [[ ! $__sandq_errexit ]] || set -e
}

__sandq_await_request() {
    until TMOUT='' IFS=' ' builtin read -r -u 10 -a __sandq_words; do
        (($? > 128)) || { trap - EXIT && builtin exit 0; }
    done
}

__sandq_failed() {
    [[ ! -o errexit ]] || ((BASHPID != $$)) || __sandq_abandon "$1"
}

# Nothing stops the exit that follows ${unset?} or `set -u`, so a new shell takes the state over.
__sandq_restart() {
    __sandq_options=$-
    set +evx
    __sandq_answer "$1"
    # By way of descriptor 0, since any other copy would be closed on exec too.
    exec <&10 >&11 2>&12
    exec 3<&0 </dev/null
    BASH_ENV='' exec -c "$BASH" "$0" /dev/fd/253 253<<<"$(
        unset BASH_SUBSHELL LINENO
        builtin declare -p
        builtin shopt -p
        builtin declare -f
        builtin alias -p
        builtin shopt -po nounset pipefail noglob noclobber allexport
    )"
}

__sandq_turn='' __sandq_status='' __sandq_options='' __sandq_undo=''
if (($#)); then
    # shellcheck disable=SC1090
    source "$1" 2>/dev/null
    exec 253<&-
    shift
else
    # shellcheck disable=SC1091
    source "${0%/*}/save.sh"
    __sandq_note_environment
    echo -n R >&3
fi
shopt -s expand_aliases
set -E

# Bash has no other way to hide a descriptor from children: while these three are closed for the
# block, it keeps them as 10, 11 and 12, marked close-on-exec.
exec 4>&1 5>&2
{
    # Not in a function, where a turn's `declare` would make locals.
    while { __sandq_next "$@"; } 2>/dev/null; do
        # shellcheck disable=SC1091
        builtin source /run/sandq/turn.code >&11 2>&12
    done
    # A stray `break` leads here.
    builtin exit
} 3<&- 4>&- 5>&-
