#!/bin/sh
# The sandbox's pip, pip3, npm and npx.

name=${0##*/}
case $name in
pip*) language=Python && set -- python3 /.sandq/python/pip_command.py "$@" ;;
*) language=JavaScript && set -- node /.sandq/node/npm-command.js "$name" "$@" ;;
esac
if command -v "$1" >/dev/null; then
    exec "$@"
fi
echo "sandq: there is no $name here, since this sandbox has no $1. Use a $language session," \
    "whose Bash turns have $name, or a $language job with \`dependencies\`" >&2
exit 127
