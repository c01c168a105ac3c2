# shellcheck shell=bash disable=SC1090,SC1091
# What a process with `login` reads first.
. /.sandq/bash/system_profile.sh
for __sandq_file in ~/.bash_profile ~/.bash_login ~/.profile; do
    if [[ -r $__sandq_file ]]; then
        . "$__sandq_file"
        break
    fi
done
unset __sandq_file
