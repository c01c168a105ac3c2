#include "session/installs.h"

#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"
#include "common/utf8.h"
#include "deps/catalog.h"
#include "deps/install_request.h"
#include "guest/install_protocol.h"
#include "job/secret_mask.h"
#include "session/packages.h"

/* A loop must not keep the worker's few installers busy for a session's whole life. */
enum { MAX_INSTALLS = 200 };
enum { MAX_FAILURES_BYTES = 8 * 1024, MAX_FAILURE_BYTES = 500, CALL_RETRY_MS = 50 };
/* An installer may wait that long for memory, for the volume, and then for the index. */
enum { TIMEOUTS_PER_INSTALL = 3 };

struct session_installs {
    struct session *session;
    struct package_cache *cache;
    const struct config *config;
    _Atomic bool stopping;

    /* Taken inside the multiplexer's, so nothing is sent while it is held. */
    pthread_mutex_t mutex;
    pthread_cond_t thread_ended;
    size_t threads;
    struct turn_installs turn;
    struct install_report report;
    struct package_set pins[PACKAGE_SYNTAXES];
    int64_t pinned_until;

    /* These belong to the thread that is serving a request. */
    _Atomic bool is_serving;
    struct buf request;
    uint32_t count;
};

static struct turn_installs current_turn(struct session_installs *installs)
{
    HOLD(&installs->mutex);
    return installs->turn;
}

static void note_installed(struct session_installs *installs)
{
    HOLD(&installs->mutex);
    installs->report.has_installed = true;
}

static void note_failure(struct session_installs *installs, const struct error *err)
{
    AUTO_BUF struct buf line = {.max = sizeof err->message};
    buf_add_span(&line, utf8_head(span_of(err->message), MAX_FAILURE_BYTES));
    HOLD(&installs->mutex);
    installs->report.failures.max = MAX_FAILURES_BYTES;
    buf_add(&installs->report.failures, buf_text(&line), line.len + 1);
}

static bool names_all(struct strings pins, struct strings packages)
{
    for (size_t i = 0; i < packages.count; i++)
        if (!packages_have_name(pins, package_name(packages.items[i])))
            return false;
    return true;
}

/* A turn has its pins before it runs. What it still asks for is an upgrade, which it must not get,
 * or another version, which it names. */
static void apply_pins(struct session_installs *installs, const struct session_volume *volume,
                       struct package_set *set)
{
    AUTO_BUF struct buf resolved = {0};
    session_copy_resolved(installs->session, volume, &resolved);
    HOLD(&installs->mutex);
    struct strings pins = installs->pins[volume->installer->syntax].required;
    if (!package_set_size(set) || !names_all(pins, set->required) ||
        !names_all(pins, set->optional))
        return;
    AUTO_ARENA struct arena arena = {0};
    struct package_set missing = {0};
    for (size_t i = 0; i < pins.count; i++)
        if (!strstr(buf_text(&resolved), arena_printf(&arena, "\"%s\"", pins.items[i])))
            package_set_add_named(&missing, pins.items[i]);
    if (set->required.count && !missing.required.count)
        return;
    package_set_free(set);
    *set = missing;
}

static bool choose(struct session_installs *installs, const struct install_request *request,
                   struct package_set *set, struct error *err)
{
    struct session *session = installs->session;
    struct turn_installs turn = current_turn(installs);
    const struct session_volume *volume = &session->volumes[request->syntax];
    if (!install_request_choose(request, installs->config, volume->installer, set, err))
        return false;
    if (!session->auto_dependencies || turn.forbids)
        return error_set(err, ERR_INVALID,
                         "code cannot install packages, since `auto_dependencies` is false; name "
                         "them in the `dependencies` of a turn");
    /* The turn's own inspection has been there, and its findings say so. */
    if (request->verb == VERB_IMPORT && set->required.count &&
        (turn.index_is_down || session_has_tried(session, volume, set->required.items[0])))
        return error_set(err, ERR_INVALID, "it has been tried");
    apply_pins(installs, volume, set);
    return true;
}

static bool add_to_volume(struct session_installs *installs, struct session_volume *volume,
                          const struct package_set *set, struct error *err)
{
    struct session *session = installs->session;
    if (installs->count == MAX_INSTALLS)
        return error_set(err, ERR_INVALID,
                         "this session's code has started %d installs, which is the most; name "
                         "further packages in the `dependencies` of a turn",
                         MAX_INSTALLS);
    struct sandbox_spec spec = session->spec;
    spec.packages = session_volume_mount(session, volume);
    struct package_request request = {
        .installer = volume->installer,
        .spec = &spec,
        .tenant = session->key.tenant,
        .set = set,
        /* One that no other request has, since the program has just found the package missing. */
        .generation = UINT32_MAX - installs->count++,
    };
    int64_t deadline_ms =
        clock_ms() + (int64_t)installs->config->dependencies.timeout_ms * TIMEOUTS_PER_INSTALL;
    AUTO_CACHE_ENTRY struct cache_entry entry = {0};
    if (!package_cache_await(installs->cache, &request, deadline_ms, &installs->stopping, &entry,
                             err))
        return err->code == ERR_INVALID ? false : error_append(err, ". This may pass; try again");
    session_note_installed(session, volume, &entry, NULL);
    /* Afterwards, or a checkpoint could count the change and yet have the old versions. */
    session_note_change(session);
    note_installed(installs);
    log_info("the code of the session \"%s\" has had %.500s installed", session->key.name,
             buf_text(&entry.resolved));
    return true;
}

/* Leaves the message empty if the program needs none. */
static enum install_exit_code serve(struct session_installs *installs, struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    /* First, since a name goes to the log and the audit in another spelling. */
    struct span words =
        mask_text(installs->session->secret_values, buf_span(&installs->request), &arena);
    struct install_request request = {0};
    struct package_set set = {0};
    enum install_exit_code code = INSTALL_REFUSED;
    if (install_request_parse(words, &request, &arena, err) &&
        choose(installs, &request, &set, err)) {
        struct session_volume *volume = &installs->session->volumes[request.syntax];
        if (package_set_size(&set))
            code = add_to_volume(installs, volume, &set, err) ? INSTALL_DONE : INSTALL_FAILED;
        else if (request.verb == VERB_TRY)
            code = INSTALL_DONE;
    }
    package_set_free(&set);
    /* An import that gets nothing fails as usual, and the program may well expect that. */
    if (code == INSTALL_DONE || (code == INSTALL_REFUSED && request.verb == VERB_IMPORT))
        *err = (struct error){0};
    else
        note_failure(installs, err);
    return code;
}

static void send_answer(struct session_installs *installs, uint8_t code, const char *message)
{
    AUTO_CALL struct sandbox *call = NULL;
    while (!installs->stopping && !(call = sandbox_open_call(installs->session->box)))
        clock_sleep_ms(CALL_RETRY_MS);
    if (!call)
        return;
    sandbox_send(call, FRAME_INSTALL, SPAN_OF_STRUCT(code), span_of(message));
    sandbox_flush(call);
}

static void *request_thread(void *argument)
{
    struct session_installs *installs = argument;
    struct error err = {0};
    enum install_exit_code code = serve(installs, &err);
    buf_free(&installs->request);
    installs->is_serving = false;
    send_answer(installs, (uint8_t)code, err.message);

    HOLD(&installs->mutex);
    installs->threads--;
    pthread_cond_broadcast(&installs->thread_ended);
    return NULL;
}

/* init asks again only once it has its answer, by when the last thread has all but ended. */
static void take_request(void *context, struct span words)
{
    enum { MAX_THREADS = 16 };
    struct session_installs *installs = context;
    HOLD(&installs->mutex);
    if (installs->is_serving || installs->threads == MAX_THREADS)
        return;
    installs->is_serving = true;
    installs->threads++;
    buf_add_span(&installs->request, words);
    pthread_detach(thread_start("install-request", request_thread, installs));
}

struct session_installs *session_installs_start(struct session *session,
                                                struct package_cache *cache,
                                                const struct config *config)
{
    struct session_installs *installs = must_alloc(sizeof *installs);
    *installs = (struct session_installs){
        .session = session,
        .cache = cache,
        .config = config,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .thread_ended = PTHREAD_COND_INITIALIZER,
        .request.max = MAX_INSTALL_MESSAGE_BYTES,
    };
    sandbox_on_install(session->box,
                       (struct install_handler){.take = take_request, .context = installs});
    return installs;
}

static void await_threads(struct session_installs *installs)
{
    HOLD(&installs->mutex);
    while (installs->threads)
        pthread_cond_wait(&installs->thread_ended, &installs->mutex);
}

void session_installs_free(struct session_installs *installs)
{
    if (!installs)
        return;
    sandbox_on_install(installs->session->box, (struct install_handler){0});
    installs->stopping = true;
    await_threads(installs);
    buf_free(&installs->report.failures);
    for (size_t i = 0; i < PACKAGE_SYNTAXES; i++)
        package_set_free(&installs->pins[i]);
    free(installs);
}

void session_installs_set_turn(struct session_installs *installs, struct turn_installs turn)
{
    HOLD(&installs->mutex);
    installs->turn = turn;
}

void session_installs_pin(struct session_installs *installs, struct strings exact, int64_t run)
{
    AUTO_ARENA struct arena arena = {0};
    HOLD(&installs->mutex);
    installs->pinned_until = run;
    for (enum package_syntax syntax = 0; syntax < (int)PACKAGE_SYNTAXES; syntax++) {
        const struct installer *installer = installs->session->volumes[syntax].installer;
        struct strings pins = packages_in_syntax(syntax, exact, &arena);
        package_set_free(&installs->pins[syntax]);
        for (size_t i = 0; installer && i < pins.count; i++)
            if (!catalog_denies(installer, pins.items[i]))
                package_set_add_named(&installs->pins[syntax], pins.items[i]);
    }
}

int64_t session_installs_pinned_until(struct session_installs *installs)
{
    HOLD(&installs->mutex);
    return installs->pinned_until;
}

struct install_report session_installs_take_report(struct session_installs *installs)
{
    HOLD(&installs->mutex);
    if (installs->turn.is_running)
        return (struct install_report){0};
    struct install_report report = installs->report;
    installs->report = (struct install_report){0};
    return report;
}
