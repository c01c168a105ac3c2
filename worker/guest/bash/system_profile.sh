# shellcheck shell=bash disable=SC1090
# Stands for /etc/profile, which would replace the PATH that has the image's programs and the
# session's packages.
unset BASH_ENV
for __sandq_file in /etc/profile.d/*.sh; do
    if [[ -r $__sandq_file ]]; then
        . "$__sandq_file"
    fi
done
unset __sandq_file
