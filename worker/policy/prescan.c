#include "policy/prescan.h"

#include <string.h>

#include "common/glob.h"

#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

bool prescan_is_source(const struct job *job, const struct job_file *file)
{
    return glob_any_matches(job->language->sources, file->path);
}

static const struct job_file *next_file(struct source_iterator *source)
{
    const struct job *job = source->job;
    for (;;) {
        const struct job_case *test =
            source->cases_begun ? &job->cases[source->cases_begun - 1] : NULL;
        if (source->next_file < (test ? test->file_count : job->file_count))
            return &(test ? test->files : job->files)[source->next_file++];
        if (source->cases_begun == job->case_count)
            return NULL;
        source->cases_begun++;
        source->next_file = 0;
    }
}

bool source_iterator_next(struct source_iterator *source)
{
    if (!source->past_code) {
        source->past_code = true;
        source->text = content_of(source->job->code);
        return true;
    }
    for (const struct job_file *file; (file = next_file(source));) {
        if (prescan_is_source(source->job, file)) {
            source->text = file->content;
            source->file = file->path;
            return true;
        }
    }
    return false;
}

/* The next position, from `from` on, where the word stands alone or, unless `whole`, starts one. */
static const char *find_word(struct span text, const char *from, struct span word, bool whole)
{
    const char *end = text.data + text.len;
    const char *at = memmem(from, (size_t)(end - from), word.data, word.len);
    while (at) {
        bool starts_word = at == text.data || !is_word_character(at[-1]);
        if (starts_word && (!whole || at + word.len == end || !is_word_character(at[word.len])))
            return at;
        at++;
        at = memmem(at, (size_t)(end - at), word.data, word.len);
    }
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
    const char *part = pattern;
    while (*part) {
        size_t len = strspn(part, WORD_CHARACTERS);
        if (len &&
            !find_word(text, text.data, (struct span){part, len}, !part[len] || part[len] == '.'))
            return false;
        part = strchrnul(part, '.');
        if (*part)
            part++;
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
    for (const char *at = find_word(text, text.data, word, true); at;
         at = find_word(text, at + 1, word, true)) {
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
    if (strcmp(pattern, "require.[?]") == 0 || strcmp(pattern, "import.[?]") == 0)
        return may_choose_module(text, (struct span){pattern, strcspn(pattern, ".")});
    return has_every_part(text, pattern);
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
    struct source_iterator files = {.job = job, .past_code = true};
    return source_iterator_next(&files);
}

bool prescan_may_break_rules(const struct job *job, const struct rows *rules)
{
    for (size_t i = 0; i < rules->count; i++)
        if (may_break(job->code, rules->items[i], job->language->inspector))
            return true;
    /* A compiler's arguments can add code. */
    return job->compile_args.count || prescan_has_source_files(job) || may_hide_names(job->code);
}

/* At the start of a line, or after an assignment's = that is not inside a string. */
static bool has_escape(struct span text)
{
    char before = '\n';
    size_t quotes = 0;
    for (size_t i = 0; i < text.len; i++) {
        char next = text.data[i];
        if ((next == '!' || next == '%') && (before == '\n' || (before == '=' && quotes % 2 == 0)))
            return true;
        if (next == '\n' || next == '\r') {
            before = '\n';
            quotes = 0;
        } else if (!strchr(" \t\f", next)) {
            before = next;
            quotes += next == '"' || next == '\'';
        }
    }
    return false;
}

/* sandq_session/notebook.py decides what is IPython, and has the same magics that need no %. */
bool prescan_may_have_magics(const struct job *job)
{
    static const char *const bare[] = {"pip ", "ls ", "cd ", "cat ", "mkdir ",
                                       "cp ",  "mv ", "rm ", "run "};
    struct span text = job->code;
    if (job->op != OP_TURN || job->language->inspector != INSPECTOR_PYTHON || !text.len)
        return false;
    const char *start = skip(text.data, " \t\r\n");
    for (size_t i = 0; i < ARRAY_LEN(bare); i++)
        if (starts_with(start, bare[i]))
            return true;
    return has_escape(text) || has_text(text, "get_ipython") || has_text(text, ">>> ") ||
           has_text(text, "In [");
}

/* Its imports are then those of the session's files, or of an extension. */
static bool magic_may_run_files(const struct job *job)
{
    static const char *const words[] = {"run",     "load_ext", "reload_ext",
                                        "aimport", "python",   "pytest"};
    for (size_t i = 0; prescan_may_have_magics(job) && i < ARRAY_LEN(words); i++)
        if (find_word(job->code, job->code.data, span_of(words[i]), false))
            return true;
    return false;
}

/* A plain module is one that is sure to need no package. */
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
        if (*name == ',')
            name++;
        name = skip(name, " ");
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
        const char *start = *entry == '*' ? entry + 1 : entry;
        struct span word = {start, strcspn(start, "*=")};
        bool is_pattern = word.len != strcspn(entry, "=");
        if (is_pattern && memmem(text.data, text.len, word.data, word.len))
            return true;
        if (!is_pattern && find_word(text, text.data, word, true))
            return true;
    }
    return false;
}

static bool imports_plain_module(const struct job *job, const char *at)
{
    const struct installer *installer = job->language->installer;
    /* The plain modules are those of the language's own image. */
    if (job->image)
        return false;
    if (job->language->inspector == INSPECTOR_PYTHON)
        return imports_plain_python(installer, job->code, at);
    return imports_plain_node(installer, at);
}

bool prescan_may_need_packages(const struct job *job)
{
    enum { MAX_IMPORTS = 100 };
    static const char *const words[] = {"import", "require", "export"};
    size_t word_count = job->language->inspector == INSPECTOR_PYTHON ? 1 : ARRAY_LEN(words);
    struct span text = job->code;
    size_t imports = 0;
    for (size_t i = 0; i < word_count; i++) {
        struct span word = span_of(words[i]);
        for (const char *at = find_word(text, text.data, word, true); at;
             at = find_word(text, at + 1, word, true)) {
            imports++;
            if (imports > MAX_IMPORTS || !imports_plain_module(job, at))
                return true;
        }
    }
    return prescan_has_source_files(job) || names_a_companion(job->language->installer, text) ||
           has_text(text, "__import__") || has_text(text, "import_module") ||
           magic_may_run_files(job) ||
           (!job->session && has_text(text, "pip") && has_text(text, "install"));
}
