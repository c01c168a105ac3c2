#include "session/saver.h"

#include <stdlib.h>

#include "common/clock.h"
#include "session/charges.h"
#include "session/notices.h"
#include "session/pause.h"
#include "session/registry_state.h"
#include "session/save.h"

enum { CHECK_EVERY_MS = 100, IDLE_CHECK_EVERY_MS = 1000 };
/* One that takes longer no longer counts, or a few slow sessions would hold up all the others. */
enum { MOST_AT_ONCE = 4, MOST_WHILE_LEAVING = 16, COUNTS_FOR_MS = 1000 };

struct save_task {
    LIST_ENTRY(save_task) link;
    struct session_saver *saver;
    struct session *session; /* Acquired if it is to be paused, and otherwise shared. */
    bool pauses;
    uint64_t changes; /* The session's count, when no step had it. */
    int64_t began_ms;
};

/* The registry's mutex guards it. */
struct session_saver {
    struct session_registry *registry;
    pthread_t thread;
    LIST_HEAD(, save_task) tasks;
    bool stopping;
};

static void save_in_background(struct session_registry *registry, struct session *session,
                               uint64_t changes)
{
    AUTO_CHECKPOINT_REPORT struct checkpoint_report report = {0};
    struct error err = {0};
    if (!session_save(registry, session, PURPOSE_BACKGROUND, changes, &report, &err) &&
        err.code != ERR_CONFLICT)
        session_notices_set_skipped(registry, session, err.message);
    HOLD(&registry->mutex);
    session->is_being_saved = false;
    if (!session->busy)
        session_charges_settle(registry, session);
    session->sharers--;
    pthread_cond_broadcast(&registry->unshared);
}

static void *task_thread(void *argument)
{
    struct save_task *task = argument;
    struct session_registry *registry = task->saver->registry;
    if (task->pauses)
        session_pause_for_drain(registry, task->session);
    else
        save_in_background(registry, task->session, task->changes);
    HOLD(&registry->mutex);
    LIST_REMOVE(task, link);
    free(task);
    pthread_cond_broadcast(&registry->saver_wanted);
    return NULL;
}

static int64_t due_ms(const struct session_registry *registry, const struct session *session)
{
    if (session->busy || !session->complete || !session_can_move(session))
        return INT64_MAX;
    if (registry->leaving)
        return session->drain_tries ? session->saves.retry_ms : 0;
    if (session->is_being_saved || session->changing_files)
        return INT64_MAX;
    return save_due_ms(&session->saves, (struct session_activity){
                                            .changes = session->changes,
                                            .changed_ms = session->changed_ms,
                                            .files_changed_ms = session->files_changed_ms,
                                        });
}

static struct session *find_most_overdue(const struct session_registry *registry, int64_t now_ms)
{
    struct session *found = NULL;
    int64_t found_ms = now_ms + 1;
    struct session *session = NULL;
    TAILQ_FOREACH (session, &registry->sessions, link) {
        int64_t ms = due_ms(registry, session);
        if (ms < found_ms) {
            found = session;
            found_ms = ms;
        }
    }
    return found;
}

static bool may_start_task(const struct session_saver *saver, int64_t now_ms)
{
    size_t count = 0;
    const struct save_task *task = NULL;
    LIST_FOREACH(task, &saver->tasks, link)
    count += now_ms - task->began_ms < COUNTS_FOR_MS;
    return count < (saver->registry->leaving ? MOST_WHILE_LEAVING : MOST_AT_ONCE);
}

static void start_task(struct session_saver *saver, struct session *session, int64_t now_ms)
{
    struct save_task *task = must_alloc(sizeof *task);
    *task = (struct save_task){
        .saver = saver, .session = session, .pauses = saver->registry->leaving, .began_ms = now_ms};
    if (task->pauses) {
        session->busy = true;
    } else {
        task->changes = session->changes;
        session->is_being_saved = true;
        session->sharers++;
    }
    LIST_INSERT_HEAD(&saver->tasks, task, link);
    pthread_detach(thread_start("checkpoint", task_thread, task));
}

static void *saver_thread(void *argument)
{
    struct session_saver *saver = argument;
    struct session_registry *registry = saver->registry;
    HOLD(&registry->mutex);
    while (!saver->stopping) {
        int64_t now_ms = clock_ms();
        struct session *session = find_most_overdue(registry, now_ms);
        if (session && may_start_task(saver, now_ms))
            start_task(saver, session, now_ms);
        else
            condition_wait_until(&registry->saver_wanted, &registry->mutex,
                                 now_ms + (registry->count ? CHECK_EVERY_MS : IDLE_CHECK_EVERY_MS));
    }
    /* Again and again, since a pause clears the wakeup before it saves. */
    while (!LIST_EMPTY(&saver->tasks)) {
        const struct session *session = NULL;
        TAILQ_FOREACH (session, &registry->sessions, link)
            wakeup_signal(session->ending);
        condition_wait_until(&registry->saver_wanted, &registry->mutex,
                             clock_ms() + CHECK_EVERY_MS);
    }
    return NULL;
}

struct session_saver *session_saver_start(struct session_registry *registry)
{
    struct session_saver *saver = must_alloc(sizeof *saver);
    *saver = (struct session_saver){.registry = registry};
    saver->thread = thread_start("saver", saver_thread, saver);
    return saver;
}

static void ask_to_stop(struct session_saver *saver)
{
    HOLD(&saver->registry->mutex);
    saver->stopping = true;
    pthread_cond_broadcast(&saver->registry->saver_wanted);
}

void session_saver_stop(struct session_saver *saver)
{
    if (!saver)
        return;
    ask_to_stop(saver);
    pthread_join(saver->thread, NULL);
    free(saver);
}
