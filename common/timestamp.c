#include "common/timestamp.h"

#include <ctype.h>
#include <string.h>
#include <time.h>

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
