#include "common/timestamp.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { DAY_MS = 86400 * 1000, MAX_AGE_DIGITS = 9 };

/* strptime alone would accept short numbers and spaces. In `shape`, '0' is any digit. */
static bool has_shape(const char *text, const char *shape)
{
    for (; *shape; shape++, text++)
        if (*shape == '0' ? !isdigit((unsigned char)*text) : *text != *shape)
            return false;
    return true;
}

static bool parse_zone(const char *text, int64_t *offset_s)
{
    *offset_s = 0;
    if (*text == 'Z' || *text == 'z')
        return text[1] == '\0';
    struct tm zone = {0};
    if (!(has_shape(text, "+00:00") || has_shape(text, "-00:00")) || text[6] ||
        strptime(text + 1, "%H:%M", &zone) != text + 6)
        return false;
    *offset_s = (int64_t)(zone.tm_hour * 60 + zone.tm_min) * (*text == '-' ? -60 : 60);
    return true;
}

bool timestamp_parse(const char *text, int64_t *wall_ms)
{
    struct tm time = {0};
    if (!has_shape(text, "0000-00-00") || !text[10] || !strchr("Tt ", text[10]) ||
        !has_shape(text + 11, "00:00:00") || strptime(text, "%Y-%m-%d", &time) != text + 10 ||
        strptime(text + 11, "%H:%M:%S", &time) != text + 19)
        return false;

    const char *rest = text + 19;
    int64_t fraction_ms = 0;
    if (has_shape(rest, ".0"))
        for (int64_t weight = 100; isdigit((unsigned char)*++rest); weight /= 10)
            fraction_ms += (*rest - '0') * weight;

    int64_t offset_s = 0;
    int day = time.tm_mday;
    time.tm_sec = MIN(time.tm_sec, 59); /* A leap second. */
    int64_t seconds = timegm(&time);
    if (time.tm_mday != day || !parse_zone(rest, &offset_s))
        return false; /* timegm turns 30 February into a day of March. */
    *wall_ms = (seconds - offset_s) * 1000 + fraction_ms;
    return true;
}

void timestamp_format(int64_t wall_ms, char out[TIMESTAMP_SIZE])
{
    time_t seconds = wall_ms / 1000;
    struct tm time;
    size_t len = strftime(out, TIMESTAMP_SIZE, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &time));
    text_format(out + len, TIMESTAMP_SIZE - len, ".%03dZ", (int)(wall_ms % 1000));
}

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

static bool parse_named_time(const char *text, int64_t now_ms, int64_t *wall_ms)
{
    int64_t midnight_ms = now_ms - now_ms % DAY_MS;
    const struct {
        const char *name;
        int64_t wall_ms;
    } names[] = {{"now", now_ms}, {"today", midnight_ms}, {"yesterday", midnight_ms - DAY_MS}};
    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        if (strcmp(text, names[i].name) == 0) {
            *wall_ms = names[i].wall_ms;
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

bool timestamp_parse_human(const char *text, int64_t now_ms, int64_t *wall_ms, struct error *err)
{
    if (parse_age(text, now_ms, wall_ms) || parse_named_time(text, now_ms, wall_ms) ||
        parse_date(text, wall_ms))
        return true;
    return error_set(err, ERR_INVALID,
                     "\"%.80s\" is not a time; give an age (30m, 2h, 7d), a date (2030-01-31) or "
                     "a date and time (2030-01-31T12:00:00Z)",
                     text);
}
