# shellcheck shell=bash
# Completion for sandq. It reads the program's own help, so it knows every command and flag.

# The names under "Commands:", and the words that follow a command in its usage lines.
_sandq_commands() {
    sed -n '/^Commands:$/,/^$/s/^  \([a-z][a-z-]*\) .*/\1/p' <<<"$1"
    sed -n "1,/^\$/s/^.\{7\}sandq $2 \[\{0,1\}\([a-z][a-z|-]*\).*/\1/p" <<<"$1" | tr '|' '\n'
}

# A line a flag: its short form or "-", its long form, and the name of its value if it has one.
_sandq_flags() {
    sed -nE '/^Flags:$/,/^$/{s/^ +--/  -, --/; s/^  (-.?), (--[a-z-]+) ([^ ]*).*/\1 \2 \3/p}' <<<"$1"
}

_sandq_offer() { mapfile -t COMPREPLY < <(compgen -W "$1" -- "$2"); }

_sandq() {
    local program=${1/#\~\//$HOME/} current=$2 previous=$3 help word path=() commands
    local short long value flags=()
    COMPREPLY=()
    help=$("$program" --help 2>/dev/null) || return 0
    commands=$(_sandq_commands "$help" '')
    # Only known commands are passed on, so that completing never runs anything.
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        [[ $word == help && ${#path[@]} == 0 ]] && continue
        [[ $'\n'$commands$'\n' == *$'\n'"$word"$'\n'* && -n $word ]] || { commands='' && break; }
        path+=("$word")
        help=$("$program" "${path[@]}" --help 2>/dev/null)
        commands=$(_sandq_commands "$help" "${path[*]}")
    done

    while read -r short long value; do
        flags+=("$long")
        [[ -n $value && ($previous == "$long" || $previous == "$short") ]] || continue
        # With nothing offered, the shell falls back on file names.
        [[ $value =~ FILE|PATH|FOLDER ]] || compopt +o default 2>/dev/null
        return 0
    done < <(_sandq_flags "$help")

    if [[ $current != -* ]]; then
        _sandq_offer "$commands" "$current"
    elif ((${#path[@]})); then
        _sandq_offer "${flags[*]:---help}" "$current"
    else
        _sandq_offer '--help --version' "$current"
    fi
}

complete -o default -F _sandq sandq
