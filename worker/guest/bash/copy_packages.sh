# shellcheck shell=sh
# Copies the volume of packages at $1 into the empty one at $2. The files get their places only once
# all are there, so an installer can still take over after a failure.
set -e
cd "$2"
if [ -n "$(ls -A)" ]; then
    echo "the session has packages already" >&2
    exit 1
fi
trap 'rm -rf .copy' EXIT
cp -a "$1" .copy
find .copy -mindepth 1 -maxdepth 1 -exec sh -c 'mv "$@" .' sh {} +
