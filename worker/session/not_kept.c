#include "session/not_kept.h"

#include "common/json_write.h"
#include "job/secret_mask.h"

#define MAX_BYTES (64 * KIB)

void not_kept_add(struct not_kept *names, struct strings secrets, struct span name)
{
    AUTO_ARENA struct arena arena = {0};
    struct buf *members = &names->members;
    members->max = MAX_BYTES;
    if (members->len == 0)
        json_open_array(members, NULL);
    size_t before = members->len;
    json_put_span(members, NULL, mask_text(secrets, name, &arena));
    if (members->overflowed) {
        buf_truncate(members, before);
        names->left_out++;
    }
}

void not_kept_add_all(struct not_kept *names, struct strings more)
{
    for (size_t i = 0; i < more.count; i++)
        not_kept_add(names, (struct strings){0}, span_of(more.items[i]));
}

void not_kept_encode(const struct not_kept *names, struct buf *out)
{
    char rest[48];
    buf_truncate(out, 0);
    out->max = MAX_BYTES + KIB;
    buf_add_span(out, names->members.len ? buf_span(&names->members) : span_of("["));
    text_format(rest, sizeof rest, "(and %zu more)", names->left_out);
    if (names->left_out)
        json_put_text(out, NULL, rest);
    json_close_array(out);
}

void not_kept_free(struct not_kept *names)
{
    buf_free(&names->members);
    names->left_out = 0;
}
