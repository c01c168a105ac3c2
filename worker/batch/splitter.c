#include "batch/splitter.h"

#include <stdlib.h>
#include <string.h>

enum { BOM_BYTES = 3, TRACKED_DEPTH = 64 };

/* The entry that is being read. */
struct entry_state {
    bool open;
    uint64_t line, column;
    uint64_t depth;
    uint64_t objects; /* A bit a level: whether that level is an object. */
    bool in_string, escaped;
    bool at_line_start;
    bool pretty; /* Its first line is a lone brace. */
    char last;   /* Outside strings, and white space aside. */
};

struct splitter {
    struct buf input;
    size_t at;
    bool ended;
    uint64_t used, line, column;
    bool in_array, has_lines;
    struct entry_state state;
    struct buf text;
};

/* What a byte means for the entry. */
enum byte_effect { BELONGS, IS_SKIPPED, ENDS_ENTRY };

struct splitter *splitter_create(size_t max_entry_bytes)
{
    struct splitter *splitter = must_alloc(sizeof *splitter);
    *splitter = (struct splitter){
        .input.max = SPLITTER_CHUNK + BOM_BYTES,
        .line = 1,
        .column = 1,
        .text.max = max_entry_bytes,
    };
    return splitter;
}

void splitter_free(struct splitter *splitter)
{
    if (!splitter)
        return;
    buf_free(&splitter->input);
    buf_free(&splitter->text);
    free(splitter);
}

void splitter_feed(struct splitter *splitter, struct span bytes)
{
    buf_drop_front(&splitter->input, splitter->at);
    splitter->at = 0;
    buf_add_span(&splitter->input, bytes);
    splitter->ended = bytes.len == 0;
}

uint64_t splitter_bytes_used(const struct splitter *splitter)
{
    return splitter->used;
}

static bool is_one_of(char byte, const char *set)
{
    return byte && strchr(set, byte);
}

static bool is_space(char byte)
{
    return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

static void track_depth(struct entry_state *state, char byte)
{
    if (byte == '{' || byte == '[') {
        if (state->depth < TRACKED_DEPTH)
            state->objects = state->objects << 1 | (byte == '{');
        state->depth++;
    } else if ((byte == '}' || byte == ']') && state->depth) {
        state->depth--;
        if (state->depth < TRACKED_DEPTH)
            state->objects >>= 1;
    }
}

static void track(struct entry_state *state, char byte)
{
    if (byte == '\n') { /* No string holds one, so a lost quote spoils only its own line. */
        state->in_string = state->escaped = false;
        state->at_line_start = true;
    } else if (state->in_string) {
        state->in_string = state->escaped || byte != '"';
        state->escaped = !state->escaped && byte == '\\';
    } else if (!is_space(byte)) {
        track_depth(state, byte);
        state->in_string = byte == '"';
        state->at_line_start = false;
        state->last = byte;
    }
}

/* Whether a line that starts with `byte` is a new entry, although this one has brackets open. */
static bool starts_afresh(const struct splitter *splitter, char byte)
{
    const struct entry_state *state = &splitter->state;
    bool in_object = state->depth <= TRACKED_DEPTH && (state->objects & 1);
    if (byte == '{' && in_object && state->last != ':')
        return true; /* JSON allows no brace here. */
    return !splitter->in_array && !state->pretty && splitter->column <= state->column &&
           !is_one_of(byte, "\"}]");
}

/* A first line such as "[INFO] started" is a bad line, and no array. */
static bool opens_array(const struct splitter *splitter, char byte)
{
    return !splitter->in_array && !splitter->has_lines && splitter->state.depth == 1 &&
           splitter->state.last == '[' && buf_text(&splitter->text)[0] == '[' &&
           is_one_of(byte, "{]\n");
}

static enum byte_effect between_entries(struct splitter *splitter, char byte)
{
    if (splitter->in_array && byte == ']') {
        splitter->in_array = false;
        return IS_SKIPPED;
    }
    if (is_space(byte) || (splitter->in_array && byte == ','))
        return IS_SKIPPED;
    splitter->state =
        (struct entry_state){.open = true, .line = splitter->line, .column = splitter->column};
    buf_truncate(&splitter->text, 0);
    return BELONGS;
}

static enum byte_effect classify_byte(struct splitter *splitter, char byte)
{
    struct entry_state *state = &splitter->state;
    if (state->open && opens_array(splitter, byte)) {
        splitter->in_array = true;
        state->open = false;
    }
    if (!state->open)
        return between_entries(splitter, byte);
    if (byte == '\n' && !splitter->in_array) {
        bool first_line = splitter->line == state->line;
        if (first_line && state->depth == 1 && state->last == '{')
            state->pretty = true;
        bool goes_on = state->depth && buf_text(&splitter->text)[0] == '{' &&
                       !(first_line && state->in_string);
        return goes_on ? BELONGS : ENDS_ENTRY;
    }
    if (state->in_string || is_space(byte))
        return BELONGS;
    if (splitter->in_array && state->depth == 0 && is_one_of(byte, ",]{"))
        return ENDS_ENTRY;
    /* Files that lack a last line break get joined too; \xEF starts the second's BOM. */
    if (state->depth == 0 && state->last == '}' && buf_text(&splitter->text)[0] == '{' &&
        is_one_of(byte, "{\xEF"))
        return ENDS_ENTRY;
    return state->at_line_start && starts_afresh(splitter, byte) ? ENDS_ENTRY : BELONGS;
}

static enum split emit_entry(struct splitter *splitter, struct batch_entry *entry)
{
    struct span text = buf_span(&splitter->text);
    while (text.len && is_space(text.data[text.len - 1]))
        text.len--;
    if (splitter->state.depth == 0 && text.len > 2 && starts_with(text.data + text.len - 2, "},"))
        text.len--; /* A line that was copied out of an array. */
    *entry = (struct batch_entry){
        .text = text,
        .line = splitter->state.line,
        .column = splitter->state.column,
        .kind = splitter->text.overflowed ? ENTRY_TOO_LONG : ENTRY_WHOLE,
    };
    splitter->state.open = false;
    if (!splitter->in_array)
        splitter->has_lines = true;
    return SPLIT_ENTRY;
}

static enum split finish(struct splitter *splitter, struct batch_entry *entry)
{
    if (splitter->state.open) {
        /* An entry that was cut short will be reported; the array need not be as well. */
        if (splitter->state.depth)
            splitter->in_array = false;
        return emit_entry(splitter, entry);
    }
    if (!splitter->in_array)
        return SPLIT_END;
    splitter->in_array = false;
    uint64_t last_line = splitter->column == 1 ? splitter->line - 1 : splitter->line;
    *entry = (struct batch_entry){
        .text = span_of(""),
        .line = last_line,
        .column = 1,
        .kind = ENTRY_ARRAY_UNCLOSED,
    };
    return SPLIT_ENTRY;
}

static bool check_encoding(struct span start, struct error *err)
{
    if (start.len < 2)
        return true;
    if (starts_with(start.data, "\x1F\x8B"))
        return error_set(err, ERR_INVALID, "it is compressed; use `zcat FILE | sandq batch -`");
    if (starts_with(start.data, "\xFF\xFE") || starts_with(start.data, "\xFE\xFF") ||
        !start.data[0] != !start.data[1])
        return error_set(err, ERR_INVALID,
                         "it is UTF-16; save it as UTF-8, or convert it with `iconv -f UTF-16 -t "
                         "UTF-8`");
    return true;
}

/* Whether the bytes so far may be the start of an encoding's mark. */
static bool must_see_more(const struct splitter *splitter, struct span rest)
{
    if (splitter->ended)
        return false;
    return (splitter->used == 0 && rest.len < 2) ||
           (rest.len < BOM_BYTES && rest.data[0] == '\xEF' && !memchr(rest.data, '\n', rest.len));
}

static void advance(struct splitter *splitter, char byte)
{
    splitter->at++;
    splitter->used++;
    if (byte == '\n') {
        splitter->line++;
        splitter->column = 1;
    } else {
        splitter->column++;
    }
}

enum split splitter_next(struct splitter *splitter, struct batch_entry *entry, struct error *err)
{
    while (splitter->at < splitter->input.len) {
        struct span rest = {splitter->input.data + splitter->at,
                            splitter->input.len - splitter->at};
        if (!splitter->state.open) {
            if (must_see_more(splitter, rest))
                return SPLIT_NEEDS_INPUT;
            if (splitter->used == 0 && !check_encoding(rest, err))
                return SPLIT_FAILED;
            /* Before any entry, since files get joined with cat. */
            if (span_without_bom(rest).len < rest.len) {
                splitter->at += BOM_BYTES;
                splitter->used += BOM_BYTES;
                continue;
            }
        }
        enum byte_effect effect = classify_byte(splitter, rest.data[0]);
        if (effect == ENDS_ENTRY)
            return emit_entry(splitter, entry);
        if (effect == BELONGS) {
            track(&splitter->state, rest.data[0]);
            buf_add(&splitter->text, rest.data, 1);
        }
        advance(splitter, rest.data[0]);
    }
    return splitter->ended ? finish(splitter, entry) : SPLIT_NEEDS_INPUT;
}
