# What every image holds. docs/images.md describes the keys.
suite: trixie
packages: bash coreutils grep sed gawk findutils procps tar gzip
packages: tzdata tzdata-legacy ca-certificates netbase locales
# The tools that any coding task takes for granted.
packages: git curl wget jq bc file make patch diffutils less tree xxd psmisc
packages: zip unzip xz-utils bzip2 zstd util-linux bsdextrautils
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

# From the archive, a starting program opens one locale file in place of twelve.
prepare: localedef --add-to-archive /usr/lib/locale/C.utf8
prepare: localedef -i en_US -f UTF-8 en_US.UTF-8

check: test "$(locale charmap)" = UTF-8
check: [[ $(</proc/self/maps) == *locale-archive* ]]
check: test "$(LC_ALL=en_US.UTF-8 locale currency_symbol)" = '$'
check: type git curl jq bc file make patch diff ps zip unzip xz >/dev/null
check: test "$(TZ=US/Eastern date -d @0 +%Z)" = EST
