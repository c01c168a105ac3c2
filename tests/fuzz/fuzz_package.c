/* The input is one entry of `dependencies`. */
#include <ctype.h>
#include <regex.h>

#include "job/package.h"
#include "tests/fuzz/support.h"

/* An installer takes a text with such an ending for a file. */
static bool names_archive(const char *package)
{
    static regex_t ending;
    static bool compiled;
    if (!compiled)
        REQUIRE(regcomp(&ending, "\\.(whl|zip|tar|tgz|tbz|txz|tlz|tar\\.(gz|bz2|xz|lz|lzma))$",
                        REG_EXTENDED | REG_ICASE | REG_NOSUB) == 0);
    compiled = true;
    return regexec(&ending, package, 0, NULL, 0) == 0;
}

static void require_no_flag_url_or_path(enum package_syntax syntax, const char *package)
{
    bool scoped = syntax == SYNTAX_NPM && *package == '@';
    REQUIRE(isalnum((unsigned char)package[scoped]));
    const char *slash = strchr(package, '/');
    REQUIRE(scoped == (slash != NULL));
    const char *name = scoped ? slash + 1 : package;
    REQUIRE(isalnum((unsigned char)*name) && !strchr(name, '/'));
    REQUIRE(!strpbrk(package, syntax == SYNTAX_PIP ? ":\\;#$%'\"@ " : ":\\;#$%'\""));
    REQUIRE(!strstr(package, "@.") && !names_archive(package));
    for (const char *at = package; *at; at++)
        REQUIRE(*at >= ' ' && *at <= '~');
}

static void try_in(enum package_syntax syntax, const char *text, struct arena *arena)
{
    struct error err = {0};
    const char *package = package_normalise(syntax, text, arena, &err);
    if (!package) {
        REQUIRE(err.code == ERR_INVALID);
        return;
    }
    REQUIRE(strlen(package) < PACKAGE_SIZE);
    require_no_flag_url_or_path(syntax, package);
    REQUIRE(span_is(span_of(package_normalise(syntax, package, arena, &err)), package));
    /* The deny list sees this name, so it must be a whole one, with no version. */
    const char *name = arena_copy(arena, package_name(package));
    REQUIRE(span_is(span_of(package_normalise(syntax, name, arena, &err)), name));
    REQUIRE(!strpbrk(name, " ,*^|"));
}

void fuzz(struct span input)
{
    AUTO_ARENA struct arena arena = {0};
    const char *text = arena_copy(&arena, input);
    try_in(SYNTAX_PIP, text, &arena);
    try_in(SYNTAX_NPM, text, &arena);
}
