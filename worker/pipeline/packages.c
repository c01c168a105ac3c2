/* Gets the packages that a job names or imports. While they are installed it holds no slot. */
#include <string.h>

#include "common/clock.h"
#include "common/json.h"
#include "common/json_write.h"
#include "deps/catalog.h"
#include "deps/missing_import.h"
#include "pipeline/attempt.h"

static const struct installer *installer_of(const struct attempt *attempt)
{
    return (attempt->session ? attempt->session->language : attempt->job->language)->installer;
}

/* Another version is forgotten before the install, which goes on even if the turn is cancelled. */
static bool session_lacks(struct session *session, const char *package)
{
    if (strings_have(session->packages.required, package))
        return false;
    session->packages_edition += package_set_drop_namesakes(&session->packages, package);
    return true;
}

static bool add_named_packages(struct attempt *attempt)
{
    struct strings named = attempt->job->dependencies;
    for (size_t i = 0; i < named.count; i++) {
        if (catalog_denies(installer_of(attempt), named.items[i]))
            return attempt_refuse(attempt, STATUS_REJECTED, "dependency_denied",
                                  "the operator denies the package %s; do without it",
                                  named.items[i]);
        if (!attempt->session || session_lacks(attempt->session, named.items[i]))
            package_set_add_named(&attempt->delivery->packages, named.items[i]);
    }
    return true;
}

static void describe(struct delivery *delivery, const struct cache_entry *receipt)
{
    struct buf *out = &delivery->dependencies;
    buf_truncate(out, 0);
    out->max = MAX_RESOLVED_BYTES + KIB;
    json_open_object(out, NULL);
    json_put_raw(out, "resolved", buf_span(&receipt->resolved));
    json_put_text(out, "cache", delivery->waited_for_packages ? "miss" : "hit");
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

static void note_left_out(struct delivery *delivery, const char *package, const char *why)
{
    findings_add(&delivery->findings, "missing_dependency", (struct place_in_source){0},
                 "the code runs without the optional package %s: %s", package, why);
}

static bool is_resolved(const struct cache_entry *receipt, const char *package)
{
    AUTO_ARENA struct arena arena = {0};
    for (struct json_members item = {.rest = buf_span(&receipt->resolved)}; json_next(&item);) {
        const char *exact = json_string(item.value, &arena).data ?: "";
        if (packages_have_name((struct strings){&exact, 1}, package_name(package)))
            return true;
    }
    return false;
}

static void hand_over(struct attempt *attempt)
{
    struct strings optional = attempt->delivery->packages.optional;
    for (size_t i = 0; i < optional.count; i++)
        if (!is_resolved(&attempt->packages, optional.items[i]))
            note_left_out(attempt->delivery, optional.items[i],
                          "it cannot be installed; name it in `dependencies` to learn why");
    describe(attempt->delivery, &attempt->packages);
    attempt->delivery->asked_for_packages_ms = 0;
    if (attempt->session) {
        forget_replaced(attempt->session, &attempt->packages.resolved);
        package_set_merge(&attempt->session->packages, &attempt->delivery->packages);
        return;
    }
    struct package_mount *mount = &attempt->spec.packages;
    mount->path = installer_of(attempt)->mount;
    memcpy(mount->volume, attempt->packages.volume, sizeof mount->volume);
    attempt->spec.preloads = 0; /* A module that is loaded already would win over a pin. */
}

static bool wait_for_installer(struct attempt *attempt)
{
    if (clock_left_ms(attempt->delivery->deadline_ms) == 0)
        return attempt_refuse(attempt, STATUS_SYSTEM_ERROR, "delivery_timeout",
                              "the job's packages were not installed within "
                              "worker.delivery_timeout_s; send it again");
    attempt->delivery->waited_for_packages = true;
    attempt->keeps_claim = true;
    return attempt_defer(attempt, NEXT_WAIT);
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
static bool do_without_optional(struct attempt *attempt)
{
    struct delivery *delivery = attempt->delivery;
    if (delivery->packages.optional.count == 0) {
        report_failure(&attempt->result, attempt->err);
        return false;
    }
    if (attempt->err->code == ERR_SYSTEM)
        delivery->index_outage = *attempt->err;
    for (size_t i = 0; i < delivery->packages.optional.count; i++)
        note_left_out(delivery, delivery->packages.optional.items[i], attempt->err->message);
    delivery->packages.optional.count = 0;
    delivery->asked_for_packages_ms = 0;
    attempt->keeps_claim = true;
    return attempt_defer(attempt, NEXT_RETRY);
}

bool step_provide_packages(struct attempt *attempt)
{
    struct delivery *delivery = attempt->delivery;
    if (!add_named_packages(attempt))
        return false;
    if (package_set_size(&delivery->packages) == 0)
        return true;
    delivery->asked_for_packages_ms = delivery->asked_for_packages_ms ?: clock_ms();
    const struct session *session = attempt->session;
    struct package_request request = {
        installer_of(attempt), session ? &session->spec : &attempt->spec, attempt->job->tenant,
        &delivery->packages, .edition = session ? session->packages_edition : 0};
    enum supply supply =
        cache_supply(attempt->pipeline->services.cache, &request, delivery->asked_for_packages_ms,
                     &attempt->packages, attempt->err);
    if (supply == SUPPLY_COMING)
        return wait_for_installer(attempt);
    if (supply == SUPPLY_FAILED)
        return attempt->err->code == ERR_UNAVAILABLE ? attempt_defer(attempt, NEXT_AWAIT_ENGINE)
                                                     : do_without_optional(attempt);
    hand_over(attempt);
    return true;
}

static bool run_complains(const struct execution *run, struct span names)
{
    const struct capture *out = &run->streams[STREAM_STDOUT];
    const struct capture *err = &run->streams[STREAM_STDERR];
    return missing_import_named_in(names, buf_span(&out->head), buf_span(&err->head)) ||
           missing_import_named_in(names, buf_span(&out->tail), buf_span(&err->tail));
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
            missing_import_named_in(names, json_string(json_get(item.value, "stdout"), &arena),
                                    json_string(json_get(item.value, "stderr"), &arena)))
            return true;
    }
    return false;
}

void packages_excuse_outage(struct attempt *attempt)
{
    const struct delivery *delivery = attempt->delivery;
    struct result *result = &attempt->result;
    struct span names = buf_span(&delivery->optional_names);
    if (delivery->index_outage.code == ERR_NONE || result->status == STATUS_CANCELLED)
        return;
    if ((result->status == STATUS_ERROR && run_complains(&result->execution, names)) ||
        case_complains(&result->cases, names))
        report_failure(result, &delivery->index_outage);
}
