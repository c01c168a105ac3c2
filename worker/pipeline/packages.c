/* Gets the packages that a job names or imports. While they are installed it holds no slot. */
#include <string.h>

#include "common/clock.h"
#include "common/json.h"
#include "common/json_write.h"
#include "deps/catalog.h"
#include "deps/missing_import.h"
#include "pipeline/attempt.h"

static const struct installer *installer_of(const struct passage *passage)
{
    return (passage->session ? passage->session->language : passage->job->language)->installer;
}

/* Another version is forgotten before the install, which goes on even if the turn is cancelled. */
static bool session_lacks(struct session *session, const char *package)
{
    if (strings_have(session->packages.required, package))
        return false;
    session->packages_edition += package_set_drop_namesakes(&session->packages, package);
    return true;
}

static bool add_named_packages(struct passage *passage)
{
    struct strings named = passage->job->dependencies;
    for (size_t i = 0; i < named.count; i++) {
        if (catalog_denies(installer_of(passage), named.items[i]))
            return passage_refuse(passage, STATUS_REJECTED, "dependency_denied",
                                  "the operator denies the package %s; do without it",
                                  named.items[i]);
        if (!passage->session || session_lacks(passage->session, named.items[i]))
            package_set_add_named(&passage->ticket->packages, named.items[i]);
    }
    return true;
}

static void describe(struct ticket *ticket, const struct receipt *receipt)
{
    struct buf *out = &ticket->dependencies;
    buf_truncate(out, 0);
    out->max = MAX_RESOLVED_BYTES + KIB;
    json_open_object(out, NULL);
    json_put_raw(out, "resolved", buf_span(&receipt->resolved));
    json_put_text(out, "cache", ticket->waited_for_packages ? "miss" : "hit");
    json_close_object(out);
}

/* What one package needs can replace the version that an earlier turn named. */
static void forget_replaced(struct session *session, const struct buf *resolved)
{
    AUTO_ARENA struct arena arena = {0};
    for (struct json_members old = {.rest = buf_span(&session->resolved)}; json_next(&old);)
        if (!memmem(resolved->data, resolved->len, old.value.data, old.value.len))
            session->packages_edition +=
                package_set_drop_namesakes(&session->packages, json_string(old.value, &arena).data);
    buf_free(&session->resolved);
    session->resolved.max = resolved->len;
    buf_add_span(&session->resolved, buf_span(resolved));
}

static void note_left_out(struct ticket *ticket, const char *package, const char *why)
{
    findings_add(&ticket->findings, "missing_dependency", (struct place_in_source){0},
                 "the code runs without the optional package %s: %s", package, why);
}

static bool is_resolved(const struct receipt *receipt, const char *package)
{
    AUTO_ARENA struct arena arena = {0};
    for (struct json_members item = {.rest = buf_span(&receipt->resolved)}; json_next(&item);) {
        const char *exact = json_string(item.value, &arena).data ?: "";
        if (packages_have_name((struct strings){&exact, 1}, package_name(package)))
            return true;
    }
    return false;
}

static void hand_over(struct passage *passage)
{
    struct strings optional = passage->ticket->packages.optional;
    for (size_t i = 0; i < optional.count; i++)
        if (!is_resolved(&passage->packages, optional.items[i]))
            note_left_out(passage->ticket, optional.items[i],
                          "it cannot be installed; name it in `dependencies` to learn why");
    describe(passage->ticket, &passage->packages);
    passage->ticket->asked_for_packages_ms = 0;
    if (passage->session) {
        forget_replaced(passage->session, &passage->packages.resolved);
        package_set_merge(&passage->session->packages, &passage->ticket->packages);
        return;
    }
    struct package_mount *mount = &passage->spec.packages;
    mount->path = installer_of(passage)->mount;
    memcpy(mount->volume, passage->packages.volume, sizeof mount->volume);
    passage->spec.preloads = 0; /* A module that is loaded already would win over a pin. */
}

static bool wait_for_installer(struct passage *passage)
{
    if (clock_left_ms(passage->ticket->deadline_ms) == 0)
        return passage_refuse(passage, STATUS_SYSTEM_ERROR, "delivery_timeout",
                              "the job's packages were not installed within "
                              "worker.delivery_timeout_s; send it again");
    passage->ticket->waited_for_packages = true;
    passage->keeps_claim = true;
    return passage_defer(passage, VERDICT_WAIT);
}

static void report_failure(struct result *result, const struct error *failure)
{
    if (failure->code == ERR_SYSTEM)
        result_fail(result, STATUS_DEPENDENCY_ERROR, "index_unavailable",
                    "%s. This may pass; send the job again", failure->message);
    else
        result_fail(result, STATUS_DEPENDENCY_ERROR, "dependency_error", "%s", failure->message);
}

/* Only the run can show whether an optional import is needed, and a host may have no index. */
static bool do_without_optional(struct passage *passage)
{
    struct ticket *ticket = passage->ticket;
    if (ticket->packages.optional.count == 0) {
        report_failure(&passage->result, passage->err);
        return false;
    }
    if (passage->err->code == ERR_SYSTEM)
        ticket->index_outage = *passage->err;
    for (size_t i = 0; i < ticket->packages.optional.count; i++)
        note_left_out(ticket, ticket->packages.optional.items[i], passage->err->message);
    ticket->packages.optional.count = 0;
    ticket->asked_for_packages_ms = 0;
    passage->keeps_claim = true;
    return passage_defer(passage, VERDICT_RETRY);
}

bool step_provide_packages(struct passage *passage)
{
    struct ticket *ticket = passage->ticket;
    if (!add_named_packages(passage))
        return false;
    if (package_set_size(&ticket->packages) == 0)
        return true;
    ticket->asked_for_packages_ms = ticket->asked_for_packages_ms ?: clock_ms();
    const struct session *session = passage->session;
    struct package_order order = {installer_of(passage), session ? &session->spec : &passage->spec,
                                  passage->job->tenant, &ticket->packages,
                                  .edition = session ? session->packages_edition : 0};
    enum supply supply =
        cache_supply(passage->pipeline->runner.cache, &order, ticket->asked_for_packages_ms,
                     &passage->packages, passage->err);
    if (supply == SUPPLY_COMING)
        return wait_for_installer(passage);
    if (supply == SUPPLY_FAILED)
        return passage->err->code == ERR_UNAVAILABLE ? passage_defer(passage, VERDICT_NO_ENGINE)
                                                     : do_without_optional(passage);
    hand_over(passage);
    return true;
}

static bool run_complains(const struct execution *run, struct span names)
{
    const struct capture *out = &run->streams[STREAM_STDOUT];
    const struct capture *err = &run->streams[STREAM_STDERR];
    return complaint_names_any(names, buf_span(&out->head), buf_span(&err->head)) ||
           complaint_names_any(names, buf_span(&out->tail), buf_span(&err->tail));
}

/* The result's own execution is only that of the first case to fail. */
static bool case_complains(const struct buf *cases, struct span names)
{
    AUTO_BUF struct buf list = {.max = cases->len + 2};
    buf_add_text(&list, "[");
    buf_add_span(&list, buf_span(cases));
    buf_add_text(&list, "]");
    for (struct json_members item = {.rest = buf_span(&list)}; json_next(&item);) {
        AUTO_ARENA struct arena arena = {0};
        if (span_is(json_get(item.value, "status"), "\"error\"") &&
            complaint_names_any(names, json_string(json_get(item.value, "stdout"), &arena),
                                json_string(json_get(item.value, "stderr"), &arena)))
            return true;
    }
    return false;
}

void provision_excuse_outage(struct passage *passage)
{
    const struct ticket *ticket = passage->ticket;
    struct result *result = &passage->result;
    struct span names = buf_span(&ticket->optional_names);
    if (ticket->index_outage.code == ERR_NONE || result->status == STATUS_CANCELLED)
        return;
    if ((result->status == STATUS_ERROR && run_complains(&result->execution, names)) ||
        case_complains(&result->cases, names))
        report_failure(result, &ticket->index_outage);
}
