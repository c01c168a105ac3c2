#include "guest/init/file_edits.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/clock.h"
#include "guest/file_errors.h"
#include "guest/init/file_listing.h"
#include "guest/init/file_memory.h"
#include "guest/init/file_tree.h"
#include "guest/init/switch_user.h"
#include "guest/init/watches.h"
#include "guest/layout.h"

/* Less than the worker waits beyond a step's timeout. */
enum { UNDO_TIMEOUT_MS = 15000 };

/* Between file systems, a move copies to a name of its own, renames that, and then removes the
 * source. So whenever it fails, one of the two is whole. */
struct change {
    struct session_server *session;
    uint32_t call;
    struct run run;
    char path[MAX_FILE_PATH + 1], to[MAX_FILE_PATH + 1];
    struct checked_path source, destination, partial;
    enum { COPYING, REMOVING_SOURCE, REMOVING_PARTIAL } phase;
    struct tree_copy *copy;
    int failure; /* Why the partial copy is being removed. */
    int64_t deadline_ms;
    struct watch watch; /* Always ready, so that each round of init's loop does a slice. */
};

static struct inventory *inventory_of(const struct change *change)
{
    return &change->session->init->input.files;
}

static unsigned how_to_create(const struct change *change)
{
    return OPEN_MAKES_FOLDERS | (change->run.request.only_in_work ? OPEN_ONLY_IN_WORK : 0);
}

static enum slice slice_of(bool ok)
{
    return ok ? SLICE_DONE : SLICE_FAILED;
}

static bool make_folder(struct change *change)
{
    struct checked_path *path = &change->destination;
    if (!safe_open_parent(change->path, OPEN_MAKES_FOLDERS, path)) {
        if (errno == EBUSY)
            errno = EEXIST;
        return false;
    }
    return (!path->is_in_memory || file_memory_has_room(FILE_OVERHEAD_BYTES)) &&
           mkdirat(path->folder, path->name, 0755) == 0;
}

static bool open_source(struct change *change)
{
    struct stat status;
    return safe_open_parent(change->path, 0, &change->source) &&
           fstatat(change->source.folder, change->source.name, &status, AT_SYMLINK_NOFOLLOW) == 0;
}

static enum slice begin_removal(struct change *change)
{
    const struct checked_path *path = &change->source;
    if (!open_source(change))
        return SLICE_FAILED;
    change->phase = REMOVING_SOURCE;
    if (change->run.request.depth > 1)
        return SLICE_MORE;
    if (unlinkat(path->folder, path->name, 0) != 0)
        return slice_of(errno == EISDIR && unlinkat(path->folder, path->name, AT_REMOVEDIR) == 0);
    inventory_forget(inventory_of(change), path->in_work);
    return SLICE_DONE;
}

static bool rename_to_destination(struct change *change, const struct checked_path *from)
{
    const struct checked_path *to = &change->destination;
    if (renameat(from->folder, from->name, to->folder, to->name) != 0)
        return false;
    inventory_move(inventory_of(change), from->in_work, to->in_work);
    AUTO_FD int moved = openat(to->folder, to->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    inventory_note_step(inventory_of(change), to->in_work, moved);
    return true;
}

static bool name_partial_copy(struct change *change)
{
    char path[MAX_FILE_PATH + 64];
    const char *slash = strrchr(change->to, '/');
    text_format(path, sizeof path, "%.*s.moving-%lx", slash ? (int)(slash + 1 - change->to) : 0,
                change->to, (unsigned long)(clock_wall_ms() * 1000 + clock_us() % 1000));
    return safe_open_parent(path, how_to_create(change), &change->partial);
}

static enum slice begin_move(struct change *change)
{
    if (!open_source(change) ||
        !safe_open_parent(change->to, how_to_create(change), &change->destination))
        return SLICE_FAILED;
    if (rename_to_destination(change, &change->source))
        return SLICE_DONE;
    if (errno != EXDEV || !name_partial_copy(change))
        return SLICE_FAILED;
    change->copy = tree_copy_begin(&change->source, &change->partial, inventory_of(change));
    change->phase = COPYING;
    return SLICE_MORE;
}

static enum slice within_deadline(const struct change *change, enum slice slice)
{
    if (slice != SLICE_MORE || clock_ms() < change->deadline_ms)
        return slice;
    errno = ETIMEDOUT;
    return SLICE_FAILED;
}

static void copy_some(struct change *change)
{
    enum slice slice = within_deadline(change, tree_copy_some(change->copy));
    if (slice == SLICE_MORE)
        return;
    bool ok = slice == SLICE_DONE && rename_to_destination(change, &change->partial);
    change->failure = errno;
    change->phase = ok ? REMOVING_SOURCE : REMOVING_PARTIAL;
    change->deadline_ms += UNDO_TIMEOUT_MS;
}

static enum slice go_on(struct change *change)
{
    if (change->phase == COPYING) {
        copy_some(change);
        return SLICE_MORE;
    }
    bool undoes = change->phase == REMOVING_PARTIAL;
    enum slice slice =
        within_deadline(change, tree_remove_some(undoes ? &change->partial : &change->source,
                                                 inventory_of(change)));
    if (slice == SLICE_MORE || !undoes)
        return slice;
    errno = change->failure;
    return SLICE_FAILED;
}

static void send_report(struct session_server *session, uint32_t call, const struct run *run)
{
    struct frame_stream *worker = &session->init->worker;
    /* In the main call, so that it keeps its order with a turn's own. */
    frame_stream_select(worker, MAIN_CALL);
    idle_watch_report(&session->idle);
    frame_stream_select(worker, call);
    run_send_report(run, worker);
    frame_stream_select(worker, MAIN_CALL);
}

static void send_outcome(struct change *change, enum slice slice)
{
    struct init *init = change->session->init;
    uint64_t kind = change->run.request.kind;
    int error = errno;
    if (slice == SLICE_DONE && kind != RUN_REMOVE) {
        /* A process may have removed it already, which is no failure of the step's. */
        if (!file_listing_send(&init->worker, kind == RUN_MOVE ? change->to : change->path))
            change->run.report.flags |= RUN_FILES_CUT;
    } else if (slice == SLICE_FAILED && kind == RUN_MOVE) {
        char both[300];
        text_format(both, sizeof both, "%.140s to %.140s", change->path, change->to);
        session_files_fail(init, &change->run, "move", both, error);
    } else if (slice == SLICE_FAILED) {
        session_files_fail(init, &change->run, kind == RUN_REMOVE ? "remove" : "make", change->path,
                           error);
    }
}

static void change_free(struct change *change)
{
    if (change->watch.fd >= 0)
        watch_remove(&change->watch);
    fd_release(&change->watch.fd);
    tree_copy_free(change->copy);
    checked_path_close(&change->source);
    checked_path_close(&change->destination);
    checked_path_close(&change->partial);
    free(change);
}

/* Returns to root. */
static void end_slice(struct change *change, enum slice slice)
{
    if (slice != SLICE_MORE) {
        frame_stream_select(&change->session->init->worker, change->call);
        send_outcome(change, slice);
    }
    switch_user_for_files(0);
    if (slice == SLICE_MORE)
        return;
    send_report(change->session, change->call, &change->run);
    change_free(change);
}

static void on_ready(void *context)
{
    switch_user_for_files(JOB_USER);
    end_slice(context, go_on(context));
}

static enum slice begin(struct change *change)
{
    uint64_t kind = change->run.request.kind;
    if (kind == RUN_MAKE_FOLDER)
        return slice_of(make_folder(change));
    change->watch =
        (struct watch){.fd = eventfd(1, EFD_CLOEXEC), .on_ready = on_ready, .context = change};
    if (change->watch.fd < 0 || !watch_set(&change->watch, EPOLLIN))
        return SLICE_FAILED;
    return kind == RUN_MOVE ? begin_move(change) : begin_removal(change);
}

static void begin_change(struct session_server *session, uint32_t call, struct run *run)
{
    struct change *change = must_alloc(sizeof *change);
    *change = (struct change){
        .session = session,
        .call = call,
        .run.request = run->request,
        .source.folder = -1,
        .destination.folder = -1,
        .partial.folder = -1,
        .deadline_ms = clock_ms() + (int64_t)run->request.timeout_ms,
        .watch.fd = -1,
    };
    text_format(change->path, sizeof change->path, "%s",
                frame_field_next(&run->fields, FIELD_ARGUMENT) ?: "");
    text_format(change->to, sizeof change->to, "%s",
                frame_field_next(&run->fields, FIELD_ARGUMENT) ?: "");
    switch_user_for_files(JOB_USER);
    end_slice(change, begin(change));
}

static bool take_run(struct session_server *session, struct side_call *call, struct frame *frame)
{
    struct run run = {0};
    if (!frame_take_struct(frame, &run.request, sizeof run.request))
        return false;
    run.fields = frame->payload;
    uint64_t kind = run.request.kind;
    if (kind == RUN_WRITES) {
        session_files_end_upload(&call->upload, session->init, &run);
        send_report(session, call->id, &run);
    } else if (kind == RUN_MAKE_FOLDER || kind == RUN_REMOVE || kind == RUN_MOVE) {
        begin_change(session, call->id, &run);
    } else {
        return false;
    }
    return true;
}

bool file_edits_take(struct session_server *session, struct side_call *call, struct frame frame)
{
    if (frame.type == FRAME_FILE)
        session_files_begin_file(&call->upload, &frame);
    else if (frame.type == FRAME_DATA && (call->upload.fd >= 0 || call->upload.failure))
        session_files_add_data(&call->upload, frame.payload);
    else
        return frame.type == FRAME_RUN && take_run(session, call, &frame);
    return true;
}
