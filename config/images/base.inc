# What every image holds. docs/development.md describes the keys.
suite: trixie
packages: bash coreutils grep sed gawk findutils procps tar gzip
packages: tzdata tzdata-legacy ca-certificates netbase
env: PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
env: LANG=C.UTF-8

exclude: /usr/share/doc/*
exclude: /usr/share/info/*
exclude: /usr/share/lintian/*
exclude: /usr/share/locale/*
exclude: /usr/share/man/*
# Licences must travel with the programs, and update-alternatives needs the folders.
keep: /usr/share/doc/*/copyright
keep: /usr/share/man/man[0-9]

check: test "$(locale charmap)" = UTF-8
check: test "$(TZ=US/Eastern date -d @0 +%Z)" = EST
