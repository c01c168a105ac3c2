#include "guest/archive.h"

#include <string.h>

_Static_assert(sizeof(struct record_head) == 32 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "a record's head is stored as it lies in memory");

void archive_add(struct buf *chunk, struct archive_record record)
{
    record.head.path_len = (uint16_t)(record.path ? strlen(record.path) + 1 : 0);
    record.head.data_len = (uint32_t)record.data.len;
    buf_add(chunk, &record.head, sizeof record.head);
    buf_add_span(chunk, (struct span){record.path, record.head.path_len});
    buf_add_span(chunk, record.data);
}

static bool is_text(struct span text)
{
    return text.len > 1 && text.len <= PATH_MAX && strnlen(text.data, text.len) == text.len - 1;
}

static bool is_path_within_root(struct span path)
{
    if (!is_text(path))
        return false;
    for (const char *name = path.data; name < path.data + path.len;) {
        struct span part = {name, strcspn(name, "/")};
        if (part.len == 0 || span_is(part, ".") || span_is(part, ".."))
            return false;
        name += part.len + 1;
    }
    return true;
}

bool archive_take(struct span *chunk, struct archive_record *record)
{
    struct record_head *head = &record->head;
    if (chunk->len < sizeof *head)
        return false;
    memcpy(head, span_take(chunk, sizeof *head).data, sizeof *head);
    if (head->kind >= RECORD_KINDS || head->root >= ARCHIVE_ROOTS ||
        head->position > MAX_RECORD_POSITION ||
        (uint64_t)head->path_len + head->data_len > chunk->len)
        return false;
    struct span path = span_take(chunk, head->path_len);
    record->path = path.len ? path.data : NULL;
    record->data = span_take(chunk, head->data_len);
    if (head->kind == RECORD_DATA)
        return path.len == 0;
    return is_path_within_root(path) && (head->kind != RECORD_SYMLINK || is_text(record->data)) &&
           (head->kind != RECORD_HARD_LINK || is_path_within_root(record->data));
}
