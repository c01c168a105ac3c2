# shellcheck shell=bash disable=SC1090
# What a process with `login` reads first. It stands for /etc/profile, which would replace the PATH
# that has the image's programs and the session's packages.
unset BASH_ENV
for __sandq_file in /etc/profile.d/*.sh; do
    if [[ -r $__sandq_file ]]; then
        . "$__sandq_file"
    fi
done
for __sandq_file in ~/.bash_profile ~/.bash_login ~/.profile; do
    if [[ -r $__sandq_file ]]; then
        . "$__sandq_file"
        break
    fi
done
unset __sandq_file
