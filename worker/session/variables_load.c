#include <string.h>

#include "common/clock.h"
#include "session/interpreter_calls.h"
#include "session/packages.h"
#include "session/saved_state.h"

/* A quick one, a careful one, and one more for each object that crashes that. */
enum { MOST_TRIES = 6 };

struct load {
    struct session *session;
    const struct variables_source *source;
    struct variables_report *report;
    struct error *err;
    int64_t deadline_ms;
    struct interpreter interpreter; /* The one that is being loaded. */
    bool refuses_own_modules;
    uint64_t offset, end; /* Of what is left of its state. */
    struct span piece;    /* The source's last, from `offset` on. */
};

static bool fail_as_damaged(struct error *err, const char *why)
{
    return error_set(err, ERR_INVALID, "its variables cannot be loaded: %s", why);
}

static void seek(struct load *load, uint64_t offset, uint64_t len)
{
    if (offset != load->offset)
        load->piece = (struct span){0};
    load->offset = offset;
    load->end = offset + len;
}

/* `part` is empty at the end of the state, and after a failure. */
static bool read_part(struct load *load, struct span *part)
{
    *part = (struct span){0};
    if (load->offset == load->end)
        return true;
    if (!load->piece.len &&
        !load->source->read(load->source->context, load->offset, &load->piece, load->err))
        return false;
    if (!load->piece.len)
        return fail_as_damaged(load->err, "they end too soon");
    uint64_t most = MIN(load->end - load->offset, FRAME_CHUNK);
    *part = span_take(&load->piece, MIN(load->piece.len, most));
    load->offset += part->len;
    return true;
}

static bool read_whole(struct load *load, struct buf *out)
{
    while (load->offset < load->end) {
        struct span part;
        if (!read_part(load, &part))
            return false;
        if (!buf_add_span(out, part))
            return fail_as_damaged(load->err, "the shell's are too large");
    }
    return true;
}

static bool check_mark(struct load *load)
{
    AUTO_BUF struct buf mark = {.max = strlen(SAVED_STATE_MARK)};
    seek(load, 0, mark.max);
    if (!read_whole(load, &mark))
        return false;
    if (!span_is(buf_span(&mark), SAVED_STATE_MARK))
        return fail_as_damaged(load->err, "they have no format that this release reads");
    return true;
}

static struct run_options turn_options(const struct load *load)
{
    return (struct run_options){.timeout_ms = (uint32_t)MAX(clock_left_ms(load->deadline_ms), 1),
                                .deadline_ms = load->deadline_ms,
                                .cancel_fd = load->source->cancel_fd};
}

static bool fail_for_memory(const struct load *load)
{
    return error_set(load->err, ERR_NO_MEMORY, "its variables need more than limits.memory_mb (%u)",
                     load->session->limits.memory_mb);
}

static bool take_result(struct load *load, const struct execution *turn)
{
    struct strings secrets = load->session->secret_values;
    if (turn->status == STATUS_CANCELLED)
        return error_set(load->err, ERR_CONFLICT, "loading the variables was cancelled");
    if (turn->status == STATUS_TIMEOUT)
        return error_set(load->err, ERR_INVALID, "loading the variables took over %u ms",
                         load->source->timeout_ms);
    if (turn->status == STATUS_MEMORY_LIMIT || kernel_report_find(turn->facts, REPORT_NO_MEMORY))
        return fail_for_memory(load);
    if (!kernel_report_check(turn->facts, secrets, load->err))
        return error_wrap(load->err, "its variables cannot be loaded");
    kernel_report_add_names(turn->facts, &load->interpreter, secrets, load->report);
    return true;
}

static bool load_shell(struct load *load)
{
    AUTO_BUF struct buf script = {.max = MAX_SHELL_STATE_BYTES};
    if (!read_whole(load, &script))
        return false;
    struct job turn = {.language = load->interpreter.language, .code = buf_span(&script)};
    struct run_options options = turn_options(load);
    AUTO_EXECUTION struct execution execution = execution_create(KIB);
    return session_run_turn(load->session, &load->interpreter, &turn, &options, &execution,
                            load->err) &&
           take_result(load, &execution);
}

static void await_acknowledgement(struct init_call *call, uint64_t *acknowledged_bytes)
{
    struct frame frame = init_call_step(call, true, -1);
    if (frame.type == FRAME_ACK &&
        !frame_take_struct(&frame, acknowledged_bytes, sizeof *acknowledged_bytes))
        init_call_send(call, FRAME_KILL, (struct span){0});
}

/* Fails only if the source does. */
static bool feed(struct load *load, struct init_call *call)
{
    uint64_t sent_bytes = 0;
    uint64_t acknowledged_bytes = 0;
    while (!init_call_has_ended(call)) {
        if (sent_bytes - MIN(sent_bytes, acknowledged_bytes) >= STATE_WINDOW_BYTES) {
            await_acknowledgement(call, &acknowledged_bytes);
            continue;
        }
        struct span part;
        bool ok = read_part(load, &part);
        init_call_send(call, FRAME_STDIN, part);
        sent_bytes += part.len;
        if (part.len == 0)
            return ok;
    }
    return true;
}

static bool stream_to_kernel(struct load *load, bool is_careful, struct execution *execution)
{
    struct session *session = load->session;
    AUTO_BUF struct buf fields = {.max = KIB};
    frame_field_add(&fields, FIELD_OPTION, "load");
    if (is_careful)
        frame_field_add(&fields, FIELD_OPTION, "careful");
    if (load->refuses_own_modules)
        frame_field_add(&fields, FIELD_OPTION, "no-own-modules");
    if (load->interpreter.language->compile.count)
        frame_field_add(&fields, FIELD_OPTION, "typescript");
    if (session_has_packages_for(session, load->interpreter.language))
        frame_field_add(&fields, FIELD_OPTION, "dependencies");
    struct run_options options = turn_options(load);
    options.stdin_source = STDIN_STREAMED;
    options.kernel.id = load->interpreter.id;
    options.session_usage = &session->usage;
    struct init_call call;
    init_call_begin(&call, session->box, RUN_TURN, buf_span(&fields), &options, execution);
    bool has_fed = feed(load, &call);
    if (!has_fed)
        init_call_send(&call, FRAME_KILL, (struct span){0});
    struct error failure = {0};
    if (!init_call_finish(&call, &failure)) {
        *load->err = failure;
        return false;
    }
    session->allowed_mb = session_allowance_mb(session);
    return has_fed;
}

static bool start_kernel(struct load *load)
{
    AUTO_EXECUTION struct execution turn = execution_create(KIB);
    if (!session_start_interpreter(load->session, &load->interpreter, turn_options(load), &turn,
                                   load->err))
        return false;
    if (turn.status == STATUS_INVALID)
        return error_set(load->err, ERR_SYSTEM, "the interpreter \"%.64s\" cannot be started: %s",
                         load->interpreter.name, buf_text(&turn.streams[STREAM_STDERR].head));
    return turn.status == STATUS_OK || take_result(load, &turn);
}

static bool load_streamed(struct load *load)
{
    uint64_t start = load->offset;
    if (load->interpreter.id != OWN_INTERPRETER_ID && !start_kernel(load))
        return false;
    for (int tries = 1;; tries++) {
        AUTO_EXECUTION struct execution turn = execution_create(KIB);
        if (!stream_to_kernel(load, tries > 1, &turn))
            return false;
        bool has_crashed =
            turn.state_lost && (turn.status == STATUS_OK || turn.status == STATUS_ERROR);
        bool wants_care =
            tries == 1 && turn.status == STATUS_OK && kernel_report_find(turn.facts, REPORT_AGAIN);
        if (tries == MOST_TRIES || !(has_crashed || wants_care))
            return take_result(load, &turn);
        if (has_crashed && !start_kernel(load))
            return false;
        seek(load, start, load->end - start);
    }
}

static bool load_interpreter(struct load *load, size_t index)
{
    uint64_t state_bytes = load->source->interpreters.items[index].state_bytes;
    if (state_bytes == 0)
        return true;
    load->interpreter = load->session->interpreters.items[index];
    /* Its state has the folder that it was in, and the one that it began in may be gone. */
    load->interpreter.cwd = NULL;
    load->refuses_own_modules = load->source->refuses_own_modules[index];
    seek(load, load->end, state_bytes);
    if (load->interpreter.language->inspector == INSPECTOR_BASH)
        return load_shell(load);
    return load_streamed(load);
}

bool session_load_variables(struct session *session, const struct variables_source *source,
                            struct variables_report *report, struct error *err)
{
    struct load load = {.session = session,
                        .source = source,
                        .report = report,
                        .err = err,
                        .deadline_ms = clock_ms() + source->timeout_ms};
    struct kernel_status statuses[MAX_KERNELS];
    if (!check_mark(&load))
        return false;
    for (size_t i = 0; i < source->interpreters.count; i++) {
        const struct saved_interpreter *saved = &source->interpreters.items[i];
        if (!load_interpreter(&load, i))
            return false;
        statuses[i] = (struct kernel_status){.id = session->interpreters.items[i].id,
                                             .turns = saved->kernel_turns,
                                             .is_lost = saved->is_lost};
        if (saved->is_lost)
            report->state_lost = true;
    }
    struct span all = {.data = (const char *)statuses,
                       .len = source->interpreters.count * sizeof *statuses};
    sandbox_send(session->box, FRAME_KERNELS, all, (struct span){0});
    sandbox_flush(session->box);
    return true;
}

bool session_restore_interpreters(struct session *session, const struct config *config,
                                  struct saved_interpreters saved, struct error *err)
{
    struct interpreter_table *table = &session->interpreters;
    interpreters_set_turns(table, &table->items[0], saved.items[0].turns);
    /* An earlier attempt may have added some. */
    for (size_t i = table->count; i < saved.count; i++) {
        const struct saved_interpreter *each = &saved.items[i];
        const struct language *language = config_find_language(config, each->language, err);
        if (!language || language->kernel.count == 0)
            return error_set(err, ERR_SYSTEM,
                             "it has an interpreter for %.64s, which this worker's sessions lack",
                             each->language);
        interpreters_add(table, (struct interpreter){
                                    .name = each->name,
                                    .language = session_version_of(session, language),
                                    .cwd = each->cwd,
                                    .turns = each->turns,
                                });
    }
    session_fit_interpreters(session);
    return true;
}
