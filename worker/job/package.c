#include "job/package.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#define DIGITS "0123456789"
#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define ALPHANUMERIC DIGITS LOWER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* Installers take a name with such an ending for a file. */
static bool looks_like_archive(struct span name)
{
    static const char *const endings[] = {".whl",     ".zip",    ".tar",    ".tgz",
                                          ".tbz",     ".txz",    ".tlz",    ".tar.gz",
                                          ".tar.bz2", ".tar.xz", ".tar.lz", ".tar.lzma"};
    for (size_t i = 0; i < ARRAY_LEN(endings); i++) {
        size_t len = strlen(endings[i]);
        if (name.len >= len && strncasecmp(name.data + name.len - len, endings[i], len) == 0)
            return true;
    }
    return false;
}

static bool are_pip_versions(const char *text)
{
    static const char *const operators[] = {"===", "==", "!=", "<=", ">=", "~=", "<", ">"};
    while (*text) {
        size_t i = 0;
        while (i < ARRAY_LEN(operators) && !starts_with(text, operators[i]))
            i++;
        if (i == ARRAY_LEN(operators))
            return false;
        text += strlen(operators[i]);
        size_t len = strspn(text, DIGITS LOWER ".*+!_-");
        if (!isalnum((unsigned char)*text) || looks_like_archive((struct span){text, len}) ||
            (text[len] && (text[len] != ',' || !text[len + 1])))
            return false;
        text += len;
        if (*text == ',')
            text++;
    }
    return true;
}

/* PEP 503: letter case makes no difference, and any run of "-_." is one "-". */
static bool normalise_pip(const char *text, char *out)
{
    size_t name_len = strspn(text, ALPHANUMERIC "-_.");
    if (!isalnum((unsigned char)*text) || !isalnum((unsigned char)text[name_len - 1]) ||
        looks_like_archive((struct span){text, name_len}))
        return false;
    size_t len = 0;
    for (size_t i = 0; i < name_len; i++)
        if (isalnum((unsigned char)text[i]))
            out[len++] = (char)tolower((unsigned char)text[i]);
        else if (len && out[len - 1] != '-')
            out[len++] = '-';
    const char *rest = out + len;
    for (text += name_len; *text; text++)
        if (*text != ' ')
            out[len++] = (char)tolower((unsigned char)*text);
    out[len] = '\0';
    if (*rest == '[') {
        rest += 1 + strspn(rest + 1, DIGITS LOWER "-_.,");
        if (*rest++ != ']')
            return false;
    }
    return are_pip_versions(rest);
}

static size_t npm_name_length(const char *text)
{
    return isalnum((unsigned char)*text) ? strspn(text, ALPHANUMERIC "-_.") : 0;
}

static bool is_npm_range(const char *range)
{
    /* npm takes a range that starts with "." or "~." for a path. */
    const char *start = *range == '~' ? range + 1 : range;
    return *start && !strchr(".~ ", *start) && !range[strspn(range, ALPHANUMERIC ".*+-^~<>=| ")] &&
           !looks_like_archive(span_of(range));
}

static bool normalise_npm(const char *text, char *out)
{
    const char *rest = text;
    if (*rest == '@') {
        rest += 1 + npm_name_length(rest + 1);
        if (rest == text + 1 || *rest++ != '/')
            return false;
    }
    struct span name = {rest, npm_name_length(rest)};
    text_format(out, PACKAGE_SIZE, "%s", text);
    if (!name.len || looks_like_archive(name))
        return false;
    rest += name.len;
    return !*rest || (*rest == '@' && is_npm_range(rest + 1));
}

static bool normalise(enum package_syntax syntax, const char *text, char *out)
{
    if (syntax == SYNTAX_PIP)
        return normalise_pip(text, out);
    return normalise_npm(text, out);
}

const char *package_normalise(enum package_syntax syntax, const char *text, struct arena *arena,
                              struct error *err)
{
    char trimmed[PACKAGE_SIZE];
    char out[PACKAGE_SIZE] = "";
    const char *start = text + strspn(text, " ");
    size_t len = strnlen(start, PACKAGE_SIZE);
    while (len && len < PACKAGE_SIZE && start[len - 1] == ' ')
        len--;
    if (text_format(trimmed, sizeof trimmed, "%.*s", (int)len, start) &&
        normalise(syntax, trimmed, out))
        return arena_copy(arena, span_of(out));
    error_format(err, ERR_INVALID,
                 "\"%.100s\" is not a name with an optional version, such as %s; a URL, a path or "
                 "a flag cannot be given",
                 text, syntax == SYNTAX_PIP ? "requests==2.28.0" : "lodash@4");
    return NULL;
}

bool packages_normalise(const struct installer *installer, struct strings packages,
                        struct arena *arena, struct error *err)
{
    if (packages.count && !installer)
        return error_set(err, ERR_INVALID,
                         "this language has no installer; use an image that has the packages");
    for (size_t i = 0; i < packages.count; i++) {
        packages.items[i] = package_normalise(installer->syntax, packages.items[i], arena, err);
        if (!packages.items[i])
            return false;
    }
    return true;
}

struct span package_name(const char *package)
{
    return (struct span){package, *package ? 1 + strcspn(package + 1, "@[=!<>~") : 0};
}

bool packages_have_name(struct strings packages, struct span name)
{
    for (size_t i = 0; i < packages.count; i++) {
        struct span other = package_name(packages.items[i]);
        if (other.len == name.len && memcmp(other.data, name.data, name.len) == 0)
            return true;
    }
    return false;
}

struct strings packages_in_syntax(enum package_syntax syntax, struct strings exact,
                                  struct arena *arena)
{
    struct strings own = {.items = arena_alloc(arena, exact.count * sizeof *own.items)};
    for (size_t i = 0; i < exact.count; i++) {
        const char *package = package_normalise(syntax, exact.items[i], arena, &(struct error){0});
        if (package)
            own.items[own.count++] = package;
    }
    return own;
}
