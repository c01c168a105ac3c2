#include "guest/frame.h"

#include <string.h>

void frame_add(struct buf *out, enum frame_type type, struct span head, struct span rest)
{
    uint32_t len = (uint32_t)(head.len + rest.len);
    buf_add(out, &len, sizeof len);
    buf_add(out, &(uint8_t){(uint8_t)type}, 1);
    buf_add_span(out, head);
    buf_add_span(out, rest);
}

enum frame_scan frame_take(struct span *bytes, struct frame *frame)
{
    if (bytes->len < FRAME_HEADER_SIZE)
        return FRAME_PARTIAL;
    uint32_t len = 0;
    memcpy(&len, bytes->data, sizeof len);
    uint8_t type = (uint8_t)bytes->data[sizeof len];
    if (len > FRAME_MAX_PAYLOAD || type < FRAME_SETUP || type > FRAME_FAILED)
        return FRAME_MALFORMED;
    if (len > bytes->len - FRAME_HEADER_SIZE)
        return FRAME_PARTIAL;
    *frame = (struct frame){.type = type, .payload = {bytes->data + FRAME_HEADER_SIZE, len}};
    *bytes = (struct span){frame->payload.data + len, bytes->len - FRAME_HEADER_SIZE - len};
    return FRAME_WHOLE;
}

bool frame_take_struct(struct frame *frame, void *out, size_t size)
{
    if (frame->payload.len < size)
        return false;
    memcpy(out, frame->payload.data, size);
    frame->payload = (struct span){frame->payload.data + size, frame->payload.len - size};
    return true;
}

struct span frame_split_link(struct span text, struct span *target)
{
    const char *end = text.len ? memchr(text.data, '\0', text.len) : NULL;
    if (!end)
        return text;
    struct span path = {text.data, (size_t)(end - text.data)};
    *target = (struct span){end + 1, text.len - path.len - 1};
    return path;
}

void frame_field_add(struct buf *fields, enum field_tag tag, const char *text)
{
    buf_add(fields, &(char){(char)tag}, 1);
    buf_add(fields, text, strlen(text) + 1);
}

void frame_field_add_all(struct buf *fields, enum field_tag tag, struct strings texts)
{
    for (size_t i = 0; i < texts.count; i++)
        frame_field_add(fields, tag, texts.items[i]);
}

const char *frame_field_next(struct span *fields, enum field_tag tag)
{
    while (fields->len) {
        const char *end = memchr(fields->data, '\0', fields->len);
        if (!end)
            break;
        const char *field = fields->data;
        *fields = (struct span){end + 1, fields->len - (size_t)(end + 1 - field)};
        if (field[0] == (char)tag)
            return field + 1;
    }
    return NULL;
}
