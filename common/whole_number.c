#include "common/whole_number.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

bool whole_number_parse(const char *label, const char *text, int64_t least, int64_t most,
                        int64_t *number, struct error *err)
{
    int64_t value = strtoll(text, NULL, 10);
    if (!*text || text[strspn(text, "0123456789")] || value < least || value > most)
        return error_set(err, ERR_INVALID,
                         "%s needs a whole number from %" PRId64 " to %" PRId64 ", not \"%.80s\"",
                         label, least, most, text);
    *number = value;
    return true;
}
