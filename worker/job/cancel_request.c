#include "job/cancel_request.h"

#include <string.h>

#include "common/json_write.h"
#include "job/field_reader.h"
#include "job/job.h"

bool cancel_request_decode(struct span message, struct cancel_request *request, struct arena *arena,
                           struct error *err)
{
    enum { OP, ID, TENANT, COUNT };
    static const char *const names[] = {"op", "id", "tenant"};
    struct field_reader in = {.arena = arena, .err = err};
    struct span object = {0};
    struct span values[COUNT] = {0};
    const char *texts[COUNT] = {[OP] = ""};
    if (!json_check(message, &object, err) ||
        !field_split_object(&in, object, names, values, COUNT))
        return false;
    for (size_t i = 0; i < COUNT; i++)
        if (!field_name(&in, values[i], &texts[i]))
            return error_wrap(err, "%s", names[i]);
    *request = (struct cancel_request){.tenant = texts[TENANT], .id = texts[ID]};
    if (strcmp(texts[OP], "cancel") == 0 && request->id)
        return true;
    return error_set(err, ERR_INVALID, "expected {\"op\":\"cancel\",\"id\":\"...\"}");
}

void cancel_request_encode(const struct cancel_request *request, struct buf *out)
{
    json_open_object(out, NULL);
    json_put_text(out, "op", "cancel");
    json_put_text(out, "id", request->id);
    json_put_text(out, "tenant", request->tenant);
    json_close_object(out);
}
