#include "job/process_output.h"

#include <string.h>

#include "common/utf8.h"
#include "job/secret_mask.h"

/* The most that a cut leaves of a character, on either side. */
enum { CUT_CHARACTER_BYTES = 3 };

/* The loss may end inside a secret, whose rest could not be told from other text. */
static size_t count_skipped(struct strings secrets, struct span bytes)
{
    size_t margin = mask_margin(secrets);
    if (margin >= bytes.len)
        return bytes.len;
    size_t skipped = margin;
    while (skipped < MIN(margin + CUT_CHARACTER_BYTES, bytes.len) &&
           ((unsigned char)bytes.data[skipped] & 0xC0) == 0x80)
        skipped++;
    return skipped;
}

/* Binary output has no characters, and its reader may be waiting for these very bytes. */
static size_t count_unfinished(struct span bytes)
{
    for (size_t len = 1; len <= MIN(CUT_CHARACTER_BYTES, bytes.len); len++) {
        struct span end = {bytes.data + bytes.len - len, len};
        unsigned char first = (unsigned char)*end.data;
        bool valid = false;
        if (first >= 0xC2 && first <= 0xF4 && utf8_step(end, &valid) == len && !valid)
            return utf8_is_text((struct span){bytes.data, bytes.len - len}) ? len : 0;
    }
    return 0;
}

struct output_taken process_output_take(struct strings secrets, const struct output_window *window,
                                        struct buf *out)
{
    struct span bytes = window->bytes;
    size_t skipped = window->follows_loss ? count_skipped(secrets, bytes) : 0;
    if (skipped == bytes.len)
        return (struct output_taken){.skipped = skipped, .used = skipped};
    if (!window->is_last)
        bytes.len -= count_unfinished((struct span){bytes.data + skipped, bytes.len - skipped});
    __attribute__((cleanup(masker_free))) struct masker masker = {.secrets = secrets,
                                                                  .shown = skipped};
    out->max = MAX(out->max, out->len + masker_max_output(&masker, bytes.len));
    masker_add(&masker, bytes, out);
    if (window->is_last)
        masker_end(&masker, window->was_killed, out);
    size_t held = window->is_last ? 0 : masker.held.len;
    return (struct output_taken){.skipped = skipped, .used = MAX(bytes.len - held, skipped)};
}

/* What is skipped must not reach into what is held back for the next read. */
size_t process_output_kept_bytes(struct strings secrets, size_t wanted)
{
    size_t margin = mask_margin(secrets);
    return margin + MAX(wanted, margin + (size_t)2 * CUT_CHARACTER_BYTES);
}

static const char *with_returns(const char *text, struct arena *arena)
{
    char *copy = arena_alloc(arena, 2 * strlen(text) + 1);
    for (char *at = copy; *text; text++) {
        if (*text == '\n')
            *at++ = '\r';
        *at++ = *text;
    }
    return copy;
}

struct strings process_output_terminal_secrets(struct strings secrets, struct arena *arena)
{
    struct strings all = {.items = arena_alloc(arena, 2 * secrets.count * sizeof *all.items)};
    for (size_t i = 0; i < secrets.count; i++) {
        all.items[all.count++] = secrets.items[i];
        if (strchr(secrets.items[i], '\n'))
            all.items[all.count++] = with_returns(secrets.items[i], arena);
    }
    return all;
}
