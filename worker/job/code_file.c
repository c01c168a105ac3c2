#include "job/code_file.h"

#include <ctype.h>
#include <string.h>

#include "common/buf.h"

enum { MAX_STEM_BYTES = 64 };

struct renaming {
    const struct language *language;
    const char *name;
    struct arena *arena;
    size_t replaced;
};

const char *code_file_extension(const struct language *language)
{
    return strrchr(language->file, '.') ?: "";
}

/* The name goes into commands, and some of those are a shell's. */
static bool is_plain(const char *name, const char *extension)
{
    size_t len = 0;
    while (is_word_character(name[len]))
        len++;
    return isalpha((unsigned char)*name) && len <= MAX_STEM_BYTES &&
           strcmp(name + len, extension) == 0;
}

/* The length of the usual name at `at`, or 0. A pattern such as *.c counts as that name, since it
 * would also give the compiler the file that the program has made way for. */
static size_t measure_mention(const struct language *language, const char *at)
{
    const char *extension = code_file_extension(language);
    size_t len = 0;
    if (starts_with(at, language->file))
        len = strlen(language->file);
    else if (*at == '*' && *extension && starts_with(at + 1, extension))
        len = 1 + strlen(extension);
    return is_word_character(at[len]) ? 0 : len;
}

static const char *rename_in_text(struct renaming *renaming, const char *text)
{
    AUTO_BUF struct buf out = {.max = strlen(text) * strlen(renaming->name)};
    for (const char *at = text; *at;) {
        bool starts_word = at == text || !is_word_character(at[-1]);
        size_t len = starts_word ? measure_mention(renaming->language, at) : 0;
        if (len) {
            buf_add_text(&out, renaming->name);
            renaming->replaced++;
            at += len;
        } else {
            buf_add(&out, at++, 1);
        }
    }
    return arena_copy(renaming->arena, buf_span(&out));
}

static struct strings rename_in_command(struct renaming *renaming, struct strings command)
{
    const char **items = arena_alloc(renaming->arena, command.count * sizeof *items);
    for (size_t i = 0; i < command.count; i++)
        items[i] = rename_in_text(renaming, command.items[i]);
    return (struct strings){.items = items, .count = command.count};
}

const struct language *code_file_apply(const struct language *language, const char *name,
                                       struct arena *arena, struct error *err)
{
    const char *extension = code_file_extension(language);
    if (strcmp(name, language->file) == 0)
        return language;
    if (!is_plain(name, extension)) {
        error_format(err, ERR_INVALID,
                     "must be a name such as program%s: a letter, then letters, digits or '_', "
                     "%d in all at most, and the same ending",
                     extension, MAX_STEM_BYTES);
        return NULL;
    }
    struct renaming renaming = {.language = language, .name = name, .arena = arena};
    struct language *renamed = arena_alloc(arena, sizeof *renamed);
    *renamed = *language;
    renamed->file = name;
    renamed->compile = rename_in_command(&renaming, language->compile);
    renamed->run = rename_in_command(&renaming, language->run);
    if (language->compiled)
        renamed->compiled = rename_in_text(&renaming, language->compiled);
    /* A launcher is told the name with each job. */
    if (renaming.replaced || (language->launcher && !language->compile.count))
        return renamed;
    error_format(err, ERR_INVALID, "the commands of %s do not name %s, so it cannot be renamed",
                 language->name, language->file);
    return NULL;
}
