#include "policy/prescan.h"

#include <string.h>

#include "common/glob.h"

#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

bool sources_next(struct sources *sources)
{
    const struct job *job = sources->job;
    sources->text = job->code;
    if (sources->next++ == 0)
        return true;
    for (; sources->next - 2 < job->file_count; sources->next++) {
        const struct job_file *file = &job->files[sources->next - 2];
        sources->text = file->content;
        sources->file = file->path;
        if (glob_any_matches(job->language->sources, file->path))
            return true;
    }
    return false;
}

/* The next place, from `from` on, where the word stands alone or, unless `whole`, starts one. */
static const char *find_word(struct span text, const char *from, struct span word, bool whole)
{
    const char *end = text.data + text.len;
    for (const char *at = from; (at = memmem(at, (size_t)(end - at), word.data, word.len)); at++)
        if ((at == text.data || !is_word_character(at[-1])) &&
            (!whole || at + word.len == end || !is_word_character(at[word.len])))
            return at;
    return NULL;
}

static const char *skip(const char *at, const char *characters)
{
    return at + strspn(at, characters);
}

static bool has_text(struct span text, const char *part)
{
    return memmem(text.data, text.len, part, strlen(part));
}

/* Through any alias, each part of a dotted name must still be written somewhere. */
static bool has_every_part(struct span text, const char *pattern)
{
    for (const char *part = pattern; *part; part += *part == '.') {
        size_t len = strspn(part, WORD_CHARACTERS);
        if (len &&
            !find_word(text, text.data, (struct span){part, len}, !part[len] || part[len] == '.'))
            return false;
        part = strchrnul(part, '.');
    }
    return true;
}

/* Both languages let a name be spelled in other ways. */
static bool may_hide_names(struct span text)
{
    for (size_t i = 1; i + 1 < text.len; i++)
        if ((unsigned char)text.data[i] >= 0x80 &&
            (is_word_character(text.data[i + 1]) || text.data[i + 1] == '('))
            return true;
    return has_text(text, ".constructor") || has_text(text, "coding") || has_text(text, "\\u") ||
           memchr(text.data, 0, text.len);
}

/* `word` is "require" or "import", and the text ends with a NUL. */
static bool may_choose_module(struct span text, struct span word)
{
    for (const char *at = text.data; (at = find_word(text, at, word, true)); at++) {
        const char *after = skip(at + word.len, " ");
        if (*after != '(' && *at == 'i' && after > at + word.len)
            continue; /* An import statement. */
        if (*after != '(' || (after[1] != '"' && after[1] != '\''))
            return true;
        const char *end = skip(after + 2, WORD_CHARACTERS "@:./-");
        if (*end != after[1] || end[1] != ')')
            return true;
    }
    return has_text(text, "data:");
}

/* Most Node programs have one of these two words, and only a few choose a module at run time. */
static bool may_match(struct span text, const char *pattern)
{
    bool is_choice = strcmp(pattern, "require.[?]") == 0 || strcmp(pattern, "import.[?]") == 0;
    return is_choice ? may_choose_module(text, (struct span){pattern, strcspn(pattern, ".")})
                     : has_every_part(text, pattern);
}

static bool may_break(struct span text, const struct rule *rule, enum inspector inspector)
{
    struct strings patterns = rule_patterns(rule, inspector);
    for (size_t i = 0; i < patterns.count; i++)
        if (may_match(text, patterns.items[i]))
            return true;
    static const char *const path_starts[] = {"\"/", "'/", "`/", "../", "..\"", "..'"};
    for (size_t i = 0; rule->paths.count && i < ARRAY_LEN(path_starts); i++)
        if (has_text(text, path_starts[i]))
            return true;
    return false;
}

bool prescan_has_source_files(const struct job *job)
{
    struct sources after_the_program = {.job = job, .next = 1};
    return sources_next(&after_the_program);
}

bool prescan_may_break_rules(const struct job *job, const struct rows *rules)
{
    for (size_t i = 0; i < rules->count; i++)
        if (may_break(job->code, rules->items[i], job->language->inspector))
            return true;
    return prescan_has_source_files(job) || may_hide_names(job->code);
}

static bool is_plain(const struct installer *installer, struct span name)
{
    for (size_t i = 0; i < installer->plain_modules.count; i++)
        if (span_is(name, installer->plain_modules.items[i]))
            return true;
    return false;
}

/* `at` is the word "import", in text that ends with a NUL. */
static bool imports_plain_python(const struct installer *installer, struct span text,
                                 const char *at)
{
    const char *line = at;
    while (line > text.data && line[-1] != '\n' && line[-1] != ';')
        line--;
    line = skip(line, " \t");
    if (starts_with(line, "from ")) {
        line = skip(line + strlen("from"), " ");
        return is_plain(installer, (struct span){line, strspn(line, WORD_CHARACTERS)});
    }
    const char *name = at + strlen("import");
    do {
        name = skip(name + (*name == ','), " ");
        if (line != at || !is_plain(installer, (struct span){name, strspn(name, WORD_CHARACTERS)}))
            return false;
        name = skip(name, WORD_CHARACTERS ". ");
    } while (*name == ',');
    return *name != '\\';
}

/* `at` is the word "import" or "require". Its module is the next string. */
static bool imports_plain_node(const struct installer *installer, const char *at)
{
    const char *quote = skip(at, WORD_CHARACTERS " \n({},*$");
    if (!*quote || !strchr("\"'", *quote))
        return false;
    struct span name = {quote + 1, strcspn(quote + 1, "/\"'")};
    return starts_with(name.data, "node:") || is_plain(installer, name);
}

static bool names_a_companion(const struct installer *installer, struct span text)
{
    for (size_t i = 0; i < installer->companions.count; i++) {
        const char *entry = installer->companions.items[i];
        const char *start = entry + (*entry == '*');
        struct span word = {start, strcspn(start, "*=")};
        bool is_pattern = word.len != strcspn(entry, "=");
        if (is_pattern ? memmem(text.data, text.len, word.data, word.len) != NULL
                       : find_word(text, text.data, word, true) != NULL)
            return true;
    }
    return false;
}

bool prescan_may_need_packages(const struct job *job)
{
    enum { MOST_IMPORTS = 100 };
    static const char *const words[] = {"import", "require", "export"};
    const struct installer *installer = job->language->installer;
    bool python = job->language->inspector == INSPECTOR_PYTHON;
    struct span text = job->code;
    size_t imports = 0;
    for (size_t i = 0; i < (python ? 1 : ARRAY_LEN(words)); i++) {
        for (const char *at = text.data; (at = find_word(text, at, span_of(words[i]), true)); at++)
            /* The plain modules are those of the language's own image. */
            if (job->image || ++imports > MOST_IMPORTS ||
                !(python ? imports_plain_python(installer, text, at)
                         : imports_plain_node(installer, at)))
                return true;
    }
    return prescan_has_source_files(job) || names_a_companion(installer, text) ||
           has_text(text, "__import__") || has_text(text, "import_module");
}
