#include <string.h>

#include "common/clock.h"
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
    uint64_t offset;   /* Where the source's last piece ended. */
    struct span piece; /* What is left of that. Empty after a fill only at the end. */
};

static bool fail_as_damaged(struct error *err, const char *why)
{
    return error_set(err, ERR_INVALID, "its variables cannot be loaded: %s", why);
}

static bool fill(struct load *load)
{
    if (load->piece.len)
        return true;
    if (!load->source->read(load->source->context, load->offset, &load->piece, load->err))
        return false;
    load->offset += load->piece.len;
    return true;
}

static bool read_header(struct load *load, struct saved_header *header)
{
    for (size_t have = 0; have < sizeof *header;) {
        if (!fill(load))
            return false;
        struct span part = span_take(&load->piece, MIN(load->piece.len, sizeof *header - have));
        if (part.len == 0)
            return fail_as_damaged(load->err, "they end too soon");
        memcpy((char *)header + have, part.data, part.len);
        have += part.len;
    }
    if (memcmp(header->mark, SAVED_STATE_MARK, sizeof header->mark) != 0)
        return fail_as_damaged(load->err, "they have no format that this release reads");
    return true;
}

/* Up to a NUL, which it drops, or to the end. */
static bool read_script(struct load *load, struct buf *script)
{
    for (;;) {
        if (!fill(load))
            return false;
        if (load->piece.len == 0)
            return true;
        size_t len = strnlen(load->piece.data, load->piece.len);
        if (!buf_add_span(script, span_take(&load->piece, len)))
            return fail_as_damaged(load->err, "the shell's are too large");
        if (load->piece.len) {
            span_take(&load->piece, 1);
            return true;
        }
    }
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
    kernel_report_add_names(turn->facts, secrets, load->report);
    return true;
}

static bool load_shell(struct load *load, const struct language *language, struct span script)
{
    struct job turn = {.language = language, .code = script};
    struct run_options options = turn_options(load);
    AUTO_EXECUTION struct execution execution = execution_create(KIB);
    return session_run_turn(load->session, &turn, &options, &execution, load->err) &&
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
        bool ok = fill(load);
        struct span part = span_take(&load->piece, ok ? MIN(load->piece.len, FRAME_CHUNK) : 0);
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
    if (load->source->refuses_own_modules)
        frame_field_add(&fields, FIELD_OPTION, "no-own-modules");
    if (session->language->compile.count)
        frame_field_add(&fields, FIELD_OPTION, "typescript");
    if (session_has_packages(session))
        frame_field_add(&fields, FIELD_OPTION, "dependencies");
    struct run_options options = turn_options(load);
    options.stdin_source = STDIN_STREAMED;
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

static bool rewind_source(struct load *load)
{
    struct saved_header header;
    AUTO_BUF struct buf script = {.max = MAX_SHELL_STATE_BYTES};
    load->offset = 0;
    load->piece = (struct span){0};
    return read_header(load, &header) && read_script(load, &script);
}

static bool restart_kernel(struct load *load)
{
    struct job turn = {.language = load->session->language, .code = span_of("")};
    struct run_options options = turn_options(load);
    AUTO_EXECUTION struct execution execution = execution_create(KIB);
    return session_run_turn(load->session, &turn, &options, &execution, load->err);
}

static bool load_own_kernel(struct load *load)
{
    if (load->session->language->inspector == INSPECTOR_BASH) {
        AUTO_BUF struct buf script = {.max = MAX_SHELL_STATE_BYTES};
        return read_script(load, &script) &&
               load_shell(load, load->session->language, buf_span(&script));
    }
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
        if ((has_crashed && !restart_kernel(load)) || !rewind_source(load))
            return false;
    }
}

static bool load_bash_kernel(struct load *load, const struct config *config, bool has_state)
{
    AUTO_BUF struct buf script = {.max = MAX_SHELL_STATE_BYTES};
    if (!read_script(load, &script))
        return false;
    if (!has_state)
        return true;
    const struct language *bash = config_find_language(config, "bash", load->err);
    return bash && load_shell(load, bash, buf_span(&script));
}

bool session_load_variables(struct session *session, const struct config *config,
                            const struct variables_source *source, struct variables_report *report,
                            struct error *err)
{
    struct load load = {.session = session,
                        .source = source,
                        .report = report,
                        .err = err,
                        .deadline_ms = clock_ms() + source->timeout_ms};
    struct saved_header header;
    if (!read_header(&load, &header))
        return false;
    const struct kernel_status *kernels = header.kernels.of;
    if (!load_bash_kernel(&load, config, kernels[BASH_KERNEL].has_state) ||
        (kernels[OWN_KERNEL].has_state && !load_own_kernel(&load)))
        return false;
    if (header.needs_inspection)
        session->needs_inspection = true;
    report->state_lost = kernels[OWN_KERNEL].is_lost || kernels[BASH_KERNEL].is_lost;
    sandbox_send(session->box, FRAME_KERNELS, SPAN_OF_STRUCT(header.kernels), (struct span){0});
    sandbox_flush(session->box);
    return true;
}
