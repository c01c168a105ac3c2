#include "session/interpreter_calls.h"

#include "common/log.h"
#include "sandbox/container_create.h"

enum { REQUEST_TIMEOUT_MS = 10000 };

void session_fit_interpreters(struct session *session)
{
    uint32_t threads = interpreters_count_threads(&session->interpreters);
    uint32_t more_pids = threads - MIN(threads, SECOND_KERNEL_PIDS);
    if (more_pids == session->more_pids)
        return;
    const struct sandbox_spec *spec = &session->spec;
    struct container_size size = container_size_for(spec, spec->memory_mb, spec->pids + more_pids);
    struct error err = {0};
    if (docker_resize(session->docker, session->container, size, &err))
        session->more_pids = more_pids;
    else
        log_warn("cannot change the limit on processes of the session \"%s\": %s",
                 session->key.name, err.message);
}

bool session_start_interpreter(struct session *session, const struct interpreter *interpreter,
                               struct run_options options, struct execution *execution,
                               struct error *err)
{
    session_fit_interpreters(session);
    struct job empty_turn = {.language = interpreter->language, .code = span_of("")};
    return session_run_turn(session, interpreter, &empty_turn, &options, execution, err);
}

bool session_stop_interpreter(struct session *session, struct interpreter *interpreter,
                              struct error *err)
{
    struct run_options options = {.timeout_ms = REQUEST_TIMEOUT_MS,
                                  .cancel_fd = -1,
                                  .kernel.id = interpreter->id,
                                  .session_usage = &session->usage};
    AUTO_EXECUTION struct execution execution = execution_create(KIB);
    session_lend_weight(session);
    interpreters_set_turns(&session->interpreters, interpreter, 0);
    interpreter->has_untold_loss = false;
    return session_call(session, session->box, RUN_STOP_KERNEL, (struct span){0}, options,
                        &execution, err);
}

bool session_find_language(struct session *session, struct sandbox *call,
                           const struct language *language, bool *is_found, struct error *err)
{
    AUTO_BUF struct buf fields = {.max = FRAME_CHUNK};
    frame_field_add(&fields, FIELD_ARGUMENT, language->kernel.items[0]);
    struct run_options options = {.timeout_ms = REQUEST_TIMEOUT_MS, .cancel_fd = -1};
    AUTO_EXECUTION struct execution execution = execution_create(KIB);
    if (!session_call(session, call, RUN_FIND_PROGRAM, buf_span(&fields), options, &execution, err))
        return false;
    *is_found = execution.status == STATUS_OK;
    return true;
}
