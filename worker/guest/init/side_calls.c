#include "guest/init/side_calls.h"

#include "common/clock.h"
#include "guest/init/file_edits.h"
#include "guest/init/file_listing.h"
#include "guest/init/install_port.h"
#include "guest/init/process_requests.h"

static struct side_call *find_call(struct session_server *session, uint32_t id)
{
    for (struct side_call *call = session->calls; call < session->calls + MAX_CALLS; call++)
        if (call->id == id)
            return call;
    return NULL;
}

static struct side_call *begin_call(struct session_server *session, uint32_t id)
{
    struct side_call *call = find_call(session, MAIN_CALL);
    if (call)
        *call = (struct side_call){.id = id,
                                   .upload = {.fd = -1, .files = &session->init->input.files}};
    return call;
}

static void end_call(struct side_call *call)
{
    fd_release(&call->upload.fd);
    archive_call_end(&call->archive);
    call->id = MAIN_CALL;
}

static void find_program(struct init *init, struct run *run)
{
    struct error err = {0};
    if (!process_find_program(run->fields, &err))
        session_files_refuse(init, run, &err);
}

static void handle_run(struct session_server *session, struct frame *frame)
{
    struct init *init = session->init;
    AUTO_BUF struct buf fields = {0};
    struct error err = {0};
    struct run run;
    if (!run_from_frame(&run, frame, &fields, &err))
        session_files_refuse(init, &run, &err);
    else if (run.request.kind == RUN_READ)
        session_files_read(init, &run);
    else if (run.request.kind == RUN_LIST)
        file_listing_list(init, &run);
    else if (run.request.kind == RUN_STAT)
        file_listing_stat(init, &run);
    else if (run.request.kind == RUN_FIND_PROGRAM)
        find_program(init, &run);
    run_send_report(&run, &init->worker);
}

static void handle_archive(struct session_server *session, struct side_call *call,
                           struct frame *frame)
{
    if (archive_call_handle(&call->archive, session->init, session->turn_runs, frame))
        session->last_change_ns = (clock_wall_ms() + 1) * 1000000;
}

static void handle_frame(void *context, uint32_t id, struct frame *frame)
{
    struct session_server *session = context;
    state_save_take(&session->save, id, *frame);
    struct side_call *call = find_call(session, id) ?: begin_call(session, id);
    if (!call || file_edits_take(session, call, *frame))
        return;
    if (frame->type == FRAME_RUN)
        handle_run(session, frame);
    else if (frame->type == FRAME_INSTALL)
        install_port_answer(frame->payload);
    else if (frame->type == FRAME_STDIN)
        process_requests_add_stdin(frame->payload);
    else if (frame->type == FRAME_PROCESS)
        process_requests_answer(id, frame);
    else if (frame->type == FRAME_ARCHIVE)
        handle_archive(session, call, frame);
    else if (frame->type == FRAME_END_CALL)
        end_call(call);
}

void side_calls_listen(struct session_server *session)
{
    process_requests_set_up(session);
    session->init->worker.side_calls =
        (struct side_call_handler){.handle = handle_frame, .context = session};
}
