# shellcheck shell=bash disable=SC2016 # It writes a script.
# Writes the shell's state as a script that restores it. guest/save_frames.h has the protocol.
#
# It changes no variable but its own, and compares with `test` where `nocasematch` would matter.

# What the shell started with. A new one gets its own, with fresh secrets.
declare -A __sandq_environment
__sandq_note_environment() {
    local __sandq_entry
    while IFS='' read -r -d '' __sandq_entry; do
        __sandq_environment[${__sandq_entry%%=*}]=${__sandq_entry#*=}
    done </proc/$$/environ
}

# The path of the pipes, the memory to spare or `names`, whether `set -e` is on, and the arguments.
__sandq_save() {
    local __sandq_path=$1 __sandq_spare=$2 __sandq_errexit=$3 __sandq_lines=() __sandq_not_kept=()
    shift 3
    [[ -p $__sandq_path.state ]] || return 0
    __sandq_find_descriptors
    {
        if [[ $__sandq_spare == names ]]; then
            __sandq_write_names
        elif ! __sandq_has_room; then
            builtin printf 'B\0' >&9
        elif __sandq_can_fork; then
            # init can end this at once, however long one builtin takes.
            (builtin printf 'P%s\0' "$BASHPID" >&9 && __sandq_write_state "$@")
        else
            __sandq_write_state "$@"
        fi
        builtin printf '\0\0' >&9
        # Not `1<>`, which `declare -f` prints as `<>`, so that a new shell would get it wrong.
    } 9<>"$__sandq_path.report" 8<>"$__sandq_path.state" >&8
    builtin printf '' >|"$__sandq_path.text"
}

# Those that a turn has opened. Bash's own close on exec.
__sandq_find_descriptors() {
    local __sandq_fd __sandq_info
    for __sandq_fd in {3..63}; do
        [[ -e /proc/$$/fdinfo/$__sandq_fd ]] || continue
        builtin mapfile -t -n 2 __sandq_info <"/proc/$$/fdinfo/$__sandq_fd"
        ((${__sandq_info[1]##*[!0-9]} & 02000000)) || __sandq_not_kept+=("Ndescriptor $__sandq_fd")
    done
}

# The variables are copied to a file, and read back.
__sandq_has_room() {
    local __sandq_pages
    IFS=' ' builtin read -r -a __sandq_pages </proc/$$/statm
    ((__sandq_pages[5] * 4096 * 3 < __sandq_spare))
}

# Short of processes, Bash would wait for many seconds and then exit.
__sandq_can_fork() {
    local __sandq_group=/sys/fs/cgroup __sandq_now __sandq_most
    [[ -e $__sandq_group/pids.max ]] || __sandq_group+=/pids
    builtin mapfile -t __sandq_now <"$__sandq_group/pids.current" &&
        builtin mapfile -t __sandq_most <"$__sandq_group/pids.max" &&
        [[ ${__sandq_most[0]} != max ]] && ((__sandq_now[0] + 8 <= __sandq_most[0]))
}

# Puts what the builtin prints into __sandq_lines. Fails once the save has been ended.
__sandq_capture() {
    [[ -p $__sandq_path.state ]] && builtin "$@" >|"$__sandq_path.text" &&
        builtin mapfile -t __sandq_lines <"$__sandq_path.text"
}

__sandq_write_state() {
    __sandq_write_folders
    builtin umask -p
    __sandq_write_variables || return
    builtin trap -p HUP QUIT USR1 USR2 PIPE ALRM TERM CHLD CONT WINCH
    __sandq_write_functions || return
    # From here on, the turn's functions and aliases are in force.
    builtin printf '%s\n' '\builtin printf "D\0" >>/run/sandq/facts.json'
    __sandq_write_options || return
    builtin printf '\\builtin set --'
    (($# == 0)) || builtin printf ' %q' "$@"
    builtin printf '\n'
    builtin printf '%s\0' ${__sandq_not_kept[@]+"${__sandq_not_kept[@]}"} D >&9
}

__sandq_write_folders() {
    local __sandq_at __sandq_folder=''
    [[ ! ${PWD-} -ef . ]] || __sandq_folder=$PWD
    if [[ $__sandq_folder ]]; then
        builtin printf 'cd -- %q || printf "NPWD\\0" >>/run/sandq/facts.json\n' "$__sandq_folder"
    else
        __sandq_not_kept+=(NPWD)
    fi
    for ((__sandq_at = ${#DIRSTACK[@]} - 1; __sandq_at > 0; __sandq_at--)); do
        builtin printf 'pushd -n -- %q\n' "${DIRSTACK[__sandq_at]}"
    done
}

# Marks them in the caller's __sandq_seen.
__sandq_skip_own_variables() {
    local __sandq_name
    for __sandq_name in BASH{,OPTS,PID} BASH_{ALIASES,ARGC,ARGV,ARGV0,CMDS,COMMAND,LINENO} \
        BASH_{MONOSECONDS,SOURCE,SUBSHELL,VERSINFO,VERSION} DIRSTACK EPOCH{REALTIME,SECONDS} EUID \
        FUNCNAME GROUPS HISTCMD HOSTNAME LINENO PIPESTATUS PPID PWD {,S}RANDOM SECONDS SHELLOPTS \
        SHLVL UID _; do
        __sandq_seen[$__sandq_name]=1
    done
}

# It copies no value. Besides Bash's own, it leaves out those that every new shell has.
__sandq_write_names() {
    local __sandq_name
    local -A __sandq_seen=()
    __sandq_skip_own_variables
    for __sandq_name in BASH_{EXECUTION_STRING,LOADABLES_PATH,REMATCH} COMP_WORDBREAKS IFS PATH \
        {HOST,MACH,OS}TYPE OLDPWD OPT{ERR,IND} PS4 SHELL TERM exit; do
        __sandq_seen[$__sandq_name]=1
    done
    __sandq_capture compgen -v -A function || return
    for __sandq_name in "${__sandq_lines[@]}"; do
        [[ $__sandq_name != __sandq_* && ! ${__sandq_seen[$__sandq_name]-} ]] || continue
        [[ ! ${__sandq_environment[$__sandq_name]+set} ]] ||
            builtin test "${!__sandq_name-}" != "${__sandq_environment[$__sandq_name]}" || continue
        __sandq_not_kept+=("N$__sandq_name")
    done
    builtin printf '%s\0' ${__sandq_not_kept[@]+"${__sandq_not_kept[@]:0:5001}"} D >&9
}

# Only `declare -p` lists a variable that has attributes and no value yet.
__sandq_write_variables() {
    local __sandq_line __sandq_name
    local -A __sandq_seen=()
    __sandq_skip_own_variables
    __sandq_capture declare -p || return
    for __sandq_line in "${__sandq_lines[@]}"; do
        [[ -p $__sandq_path.state ]] || return
        __sandq_line=${__sandq_line:0:1000}
        __sandq_line=${__sandq_line%%=*}
        __sandq_name=${__sandq_line##* }
        [[ $__sandq_line == 'declare -'* && $__sandq_name && $__sandq_name != __sandq_* &&
            $__sandq_name != *[![:word:]]* && ! ${__sandq_seen[$__sandq_name]-} ]] || continue
        __sandq_seen[$__sandq_name]=1
        if [[ ${__sandq_environment[$__sandq_name]+set} ]]; then
            builtin test "$__sandq_line=${!__sandq_name-}" != \
                "declare -x $__sandq_name=${__sandq_environment[$__sandq_name]}" || continue
        fi
        builtin printf 'unset -v %s\n' "$__sandq_name"
        builtin declare -p "$__sandq_name"
    done
    for __sandq_name in "${!__sandq_environment[@]}"; do
        [[ ${__sandq_seen[$__sandq_name]-} ]] || builtin printf 'unset -v %q\n' "$__sandq_name"
    done
}

__sandq_write_functions() {
    local __sandq_line __sandq_name
    __sandq_capture declare -F || return
    # A function may need it to be parsed, even if it is off by now.
    builtin printf 'shopt -s extglob\n'
    for __sandq_line in "${__sandq_lines[@]}"; do
        [[ -p $__sandq_path.state ]] || return
        __sandq_name=${__sandq_line#declare -* }
        if [[ $__sandq_name != __sandq_* ]] && builtin test "$__sandq_name" != exit; then
            builtin declare -f -- "$__sandq_name"
            [[ $__sandq_line == 'declare -f '* ]] || builtin printf '\\builtin %s\n' "$__sandq_line"
        fi
    done
}

__sandq_write_options() {
    local __sandq_name
    for __sandq_name in "${!BASH_ALIASES[@]}"; do
        builtin printf '\\builtin alias -- %q\n' "$__sandq_name=${BASH_ALIASES[$__sandq_name]}"
    done
    __sandq_capture shopt -p || return
    builtin printf '\\builtin %s\n' "${__sandq_lines[@]}"
    for __sandq_name in allexport noclobber noglob nounset physical pipefail posix; do
        [[ ! -o $__sandq_name ]] || builtin printf '\\builtin set -o %s\n' "$__sandq_name"
    done
    [[ ! $__sandq_errexit ]] || builtin printf '\\builtin set -e\n'
}
