/* The functions of session/session.h that run a turn, such as the empty one that starts it. */
#include "session/session.h"

#include <string.h>

#include "job/path.h"
#include "sandbox/placeholders.h"

enum { FIRST_TURN_TIMEOUT_MS = 100000 };

static void add_outputs(struct buf *fields, const struct job *job)
{
    frame_field_add_all(fields, FIELD_OUTPUT, job->outputs);
    for (size_t i = 0; !job->names_outputs && tool_folder_patterns[i]; i++)
        frame_field_add(fields, FIELD_UNWANTED, tool_folder_patterns[i]);
}

bool session_skips_startup_files(const struct session *session)
{
    return *session->spec.home && session->is_enforced;
}

void session_add_variables(const struct session *session, struct buf *fields)
{
    /* Where there is pip, the user site is sandq's own, whose script adds the usual one. */
    if (session_skips_startup_files(session))
        frame_field_add(fields, FIELD_VARIABLE,
                        session->volumes[SYNTAX_PIP].installer ? "SANDQ_NO_USER_SITE=1"
                                                               : "PYTHONNOUSERSITE=1");
    frame_field_add_all(fields, FIELD_VARIABLE, session->variables);
}

/* init uses them if the kernel is not running. The session's variables replace the language's. */
static void add_start_fields(struct buf *fields, const struct session *session,
                             const struct interpreter *interpreter)
{
    const struct language *language = interpreter->language;
    placeholders_add_fields(fields, FIELD_ARGUMENT, language->kernel, session->spec.memory_mb);
    if (language != session->language) {
        if (language->launcher)
            frame_field_add_all(fields, FIELD_VARIABLE, language->launcher->env);
        placeholders_add_fields(fields, FIELD_VARIABLE, language->env, session->spec.memory_mb);
    }
    session_add_variables(session, fields);
    if (interpreter->cwd)
        frame_field_add(fields, FIELD_FOLDER, interpreter->cwd);
}

static void send_variables(struct sandbox *box, struct strings variables)
{
    AUTO_BUF struct buf text = {.max = FRAME_MAX_PAYLOAD};
    for (size_t i = 0; i < variables.count; i++)
        buf_add(&text, variables.items[i], strlen(variables.items[i]) + 1);
    init_call_send_file(box, (struct file_header){.kind = FILE_TURN_VARIABLES}, "the variables",
                        content_of(buf_span(&text)));
}

bool session_run_turn(struct session *session, const struct interpreter *interpreter,
                      const struct job *job, const struct run_options *options,
                      struct execution *execution, struct error *err)
{
    session_restore_weight(session);
    AUTO_BUF struct buf fields = {.max = FRAME_MAX_PAYLOAD - sizeof(struct run_request)};
    add_start_fields(&fields, session, interpreter);
    if (job->env.count) {
        frame_field_add(&fields, FIELD_OPTION, "env");
        send_variables(session->box, job->env);
    }
    frame_field_add_all(&fields, FIELD_OPTION, options->options);
    if (job->language->compile.count)
        frame_field_add(&fields, FIELD_OPTION, "typescript");
    if (options->file_bytes)
        add_outputs(&fields, job);
    init_call_send_code(session->box, job, FILE_TURN_CODE);
    init_call_send_input(session->box, job);
    init_call_send_file(session->box, (struct file_header){.kind = FILE_STDIN}, "stdin",
                        options->stdin_bytes);
    struct run_options turn = *options;
    turn.unfinished_secrets = session->unfinished_secrets;
    turn.kernel = (struct kernel_request){
        .id = interpreter->id, .can_save = language_has_built_in_kernel(interpreter->language)};
    return session_call_main(session, RUN_TURN, buf_span(&fields), turn, execution, err);
}

bool session_start(struct session *session, const struct sandbox_host *host, struct error *err)
{
    session->docker = host->docker;
    session->box = sandbox_start(host, session->container, &session->spec, err);
    if (session->proxy)
        egress_proxy_mask_secrets(session->proxy, session->secret_values);
    if (!session->box || !sandbox_share(session->box, session->proxy, err))
        return false;
    struct job empty_turn = {.language = session->language, .code = span_of("")};
    struct run_options options = {.timeout_ms = FIRST_TURN_TIMEOUT_MS, .cancel_fd = -1};
    AUTO_EXECUTION struct execution execution = execution_create(KIB);
    if (!session_run_turn(session, session_own_interpreter(session), &empty_turn, &options,
                          &execution, err))
        return false;
    if (execution.status != STATUS_OK)
        return error_set(err, execution.status == STATUS_MEMORY_LIMIT ? ERR_NO_MEMORY : ERR_SYSTEM,
                         "its interpreter failed at once: %s",
                         buf_text(&execution.streams[STREAM_STDERR].head));
    return true;
}
