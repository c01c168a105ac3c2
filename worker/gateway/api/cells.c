#include "gateway/api/cells.h"

#include "common/json.h"
#include "common/json_write.h"

void cell_put_variables(struct buf *env)
{
    json_put_text(env, "SANDQ_DISPLAY_PRINTS", "0");
    json_put_text(env, "SANDQ_TRACEBACK_PRINTS", "0");
}

static struct span text_of(struct span object, const char *name, struct arena *arena)
{
    struct span text = json_string(json_get(object, name), arena);
    return text.data ? text : span_of("");
}

struct cell_error cell_error_of(const struct result_view *turn, struct arena *arena)
{
    struct span exception = json_get_non_null(turn->json, "exception");
    if (!exception.data)
        return (struct cell_error){
            .name = span_of("SystemExit"),
            .value = span_of(arena_printf(arena, "%d", turn->exit_code)),
            .traceback = span_of(""),
        };
    return (struct cell_error){
        .name = text_of(exception, "type", arena),
        .value = text_of(exception, "message", arena),
        .traceback = text_of(exception, "traceback", arena),
    };
}
