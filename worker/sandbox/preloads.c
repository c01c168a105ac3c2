#include "sandbox/preloads.h"

#include <string.h>

/* With less, loading might itself run out of memory, before the program could print anything. */
enum { MIN_MEMORY_MB = 256, MAX_MODULES = 63 };

static struct strings modules_for(const struct job *job)
{
    const struct launcher *launcher = job->language->launcher;
    if (!launcher || job->session || job->limits.memory_mb < MIN_MEMORY_MB)
        return (struct strings){0};
    return (struct strings){.items = launcher->preload.items,
                            .count = MIN(launcher->preload.count, MAX_MODULES)};
}

static const char *skip_string(const char *at)
{
    size_t quotes = at[1] == *at && at[2] == *at ? 3 : 1;
    const char *end = at + quotes;
    while (*end && strncmp(end, at, quotes) != 0)
        end += *end == '\\' && end[1] ? 2 : 1;
    return *end ? end + quotes : end;
}

/* Where the statement ends: at a semicolon, a comment or the end of its line. */
static const char *skip_statement(const char *at)
{
    for (at += strcspn(at, ";#\n\"'"); *at == '"' || *at == '\''; at += strcspn(at, ";#\n\"'"))
        at = skip_string(at);
    return at;
}

static const char *skip_blanks(const char *at)
{
    return at + strspn(at, " \t(");
}

/* Returns what follows the name, or NULL if `at` does not start with it. */
static const char *after_name(const char *at, const char *name, size_t len)
{
    if (strncmp(at, name, len) != 0 || is_word_character(at[len]))
        return NULL;
    return at + len;
}

static bool list_has(const char *at, const char *end, const char *name)
{
    for (; at; at = memchr(at, ',', (size_t)(end - at)))
        if (after_name(skip_blanks(++at), name, strlen(name)))
            return true;
    return false;
}

static bool imports(const char *statement, const char *end, const char *module)
{
    if (starts_with(statement, "import "))
        return list_has(statement + strlen("import"), end, module);
    if (!starts_with(statement, "from "))
        return false;
    const char *source = skip_blanks(statement + strlen("from"));
    if (after_name(source, module, strlen(module)))
        return true;
    const char *dot = strrchr(module, '.');
    const char *rest = dot ? after_name(source, module, (size_t)(dot - module)) : NULL;
    return rest && starts_with(rest, " import ") &&
           list_has(rest + strlen(" import"), end, dot + 1);
}

/* A module that is loaded already would miss what the program sets for it. */
static bool changes_environment(const char *statement, const char *end)
{
    static const char *const words[] = {"environ[", "environ.setdefault", "environ.update",
                                        "putenv"};
    for (size_t i = 0; i < ARRAY_LEN(words); i++)
        if (memmem(statement, (size_t)(end - statement), words[i], strlen(words[i])))
            return true;
    return false;
}

/* Follows which statements are sure to run: those at the top level, and the imports with which a
 * top-level `try` begins. */
struct statement_scan {
    bool starts_line, is_sure, follows_try;
};

static void scan_statement(struct statement_scan *scan, const char *start, const char *end,
                           bool is_indented)
{
    if (scan->starts_line && end > start) {
        bool is_import = starts_with(start, "import ") || starts_with(start, "from ");
        scan->follows_try =
            is_indented ? scan->follows_try && is_import : starts_with(start, "try:");
        scan->is_sure = !is_indented || scan->follows_try;
    }
    /* All that follows `if ready:` on its line depends on the condition. */
    if (memchr(start, ':', (size_t)(end - start)))
        scan->is_sure = false;
    scan->starts_line = *end != ';';
}

uint64_t preloads_choose(const struct job *job)
{
    struct strings modules = modules_for(job);
    struct statement_scan scan = {.starts_line = true};
    uint64_t set = 0;
    const char *at = job->code.data;
    while (modules.count && *at) {
        const char *start = at + strspn(at, " \t\r");
        const char *end = skip_statement(start);
        if (changes_environment(start, end))
            break;
        scan_statement(&scan, start, end, start > at);
        for (size_t i = 0; scan.is_sure && i < modules.count; i++)
            if (imports(start, end, modules.items[i]))
                set |= 1 | UINT64_C(1) << i;
        at = *end == '#' ? strchrnul(end, '\n') : end;
        if (*at)
            at++;
    }
    return set;
}

bool preloads_to_warm(const struct job *job, size_t index, uint64_t *set)
{
    size_t count = modules_for(job).count;
    if (index == 0)
        *set = 0;
    else if (index <= count)
        *set = 1 | UINT64_C(1) << (index - 1);
    else
        *set = (UINT64_C(1) << count) - 1;
    /* With two modules or fewer, the set of them all is one of the earlier sets. */
    size_t last = count > 2 ? count + 1 : count;
    return index <= last;
}

struct preload preloads_describe(const struct job *job, uint64_t set)
{
    struct preload preload = {0};
    for (size_t i = 0; set >> i; i++) {
        size_t len = strlen(preload.text);
        if (set >> i & 1)
            text_format(preload.text + len, sizeof preload.text - len, "%s ",
                        job->language->launcher->preload.items[i]);
    }
    return preload;
}
