#include "common/moment.h"

#include <stdlib.h>
#include <string.h>

#include "common/timestamp.h"

enum { DAY_MS = 86400 * 1000, MAX_AGE_DIGITS = 9 };

static bool parse_age(const char *text, int64_t now_ms, int64_t *wall_ms)
{
    static const char units[] = "smhdw";
    static const int64_t unit_ms[] = {1000, 60 * 1000, 3600 * 1000, DAY_MS, 7 * DAY_MS};
    int64_t then_ms = now_ms;
    do {
        size_t digits = strspn(text, "0123456789");
        const char *unit = text[digits] ? strchr(units, text[digits]) : NULL;
        if (digits == 0 || digits > MAX_AGE_DIGITS || !unit)
            return false;
        then_ms = MAX(0, then_ms - strtoll(text, NULL, 10) * unit_ms[unit - units]);
        text += digits + 1;
    } while (*text);
    *wall_ms = then_ms;
    return true;
}

static bool parse_word(const char *text, int64_t now_ms, int64_t *wall_ms)
{
    int64_t midnight_ms = now_ms - now_ms % DAY_MS;
    const struct {
        const char *word;
        int64_t wall_ms;
    } words[] = {{"now", now_ms}, {"today", midnight_ms}, {"yesterday", midnight_ms - DAY_MS}};
    for (size_t i = 0; i < ARRAY_LEN(words); i++) {
        if (strcmp(text, words[i].word) == 0) {
            *wall_ms = words[i].wall_ms;
            return true;
        }
    }
    return false;
}

/* Each shorter form is RFC 3339 with its end left out. */
static bool parse_date(const char *text, int64_t *wall_ms)
{
    static const char *const endings[] = {"", "Z", ":00Z", "T00:00:00Z"};
    for (size_t i = 0; i < ARRAY_LEN(endings); i++) {
        char whole[64];
        if (text_format(whole, sizeof whole, "%s%s", text, endings[i]) &&
            timestamp_parse(whole, wall_ms))
            return true;
    }
    return false;
}

bool timestamp_parse_relative(const char *text, int64_t now_ms, int64_t *wall_ms, struct error *err)
{
    return parse_age(text, now_ms, wall_ms) || parse_word(text, now_ms, wall_ms) ||
           parse_date(text, wall_ms) ||
           error_set(err, ERR_INVALID,
                     "\"%.80s\" is not a time; give an age (30m, 2h, 7d), a date (2030-01-31) or "
                     "a date and time (2030-01-31T12:00:00Z)",
                     text);
}
