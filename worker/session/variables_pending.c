/* Until the kernels can save their state, a checkpoint holds none. */
#include "session/variables.h"

#define PENDING __attribute__((weak))
#define UNUSED __attribute__((unused))

PENDING void variables_report_free(struct variables_report *report)
{
    arena_free(&report->arena);
}

PENDING enum save_outcome session_save_variables(UNUSED struct session *session,
                                                 UNUSED const struct variables_sink *sink,
                                                 struct variables_report *report,
                                                 UNUSED struct error *err)
{
    report->state_lost = true;
    return SAVE_DONE;
}

PENDING bool session_load_variables(UNUSED struct session *session,
                                    UNUSED const struct config *config,
                                    UNUSED const struct variables_source *source,
                                    UNUSED struct variables_report *report, struct error *err)
{
    return error_set(err, ERR_INVALID, "this worker cannot load variables");
}
