#include "pipeline/packages.h"

#include <string.h>

#include "common/clock.h"
#include "common/json.h"
#include "common/json_write.h"
#include "deps/catalog.h"
#include "deps/install_request.h"
#include "deps/missing_import.h"
#include "job/result_view.h"
#include "session/installs.h"
#include "session/packages.h"

enum { MAX_OPTIONAL_NAMES_BYTES = 4 * 1024 };

static bool check_not_denied(const struct installer *installer, const char *package,
                             struct outcome *outcome)
{
    if (catalog_denies(installer, package))
        return outcome_fail(outcome, STATUS_REJECTED, "dependency_denied",
                            "the operator denies the package %s; do without it", package);
    return true;
}

static void note_left_out(struct findings *findings, const char *package, const char *why)
{
    findings_add(findings, "missing_dependency", (struct source_location){0},
                 "the code runs without the optional package %s: %s", package, why);
}

static bool is_resolved(const struct cache_entry *entry, const char *package)
{
    AUTO_ARENA struct arena arena = {0};
    for (struct json_members item = {.rest = buf_span(&entry->resolved)}; json_next(&item);) {
        const char *exact = json_string(item.value, &arena).data ?: "";
        if (packages_have_name((struct strings){.items = &exact, .count = 1},
                               package_name(package)))
            return true;
    }
    return false;
}

static void describe(struct job_packages *packages, struct span resolved, struct strings others)
{
    struct buf *out = &packages->description;
    buf_truncate(out, 0);
    out->max = PACKAGE_SYNTAXES * MAX_RESOLVED_BYTES + KIB;
    json_open_object(out, NULL);
    json_put_raw(out, "resolved", resolved);
    if (others.count)
        json_put_texts(out, "others", others);
    json_put_text(out, "cache", packages->waited ? "miss" : "hit");
    json_close_object(out);
}

static void note_installed(const struct cache_entry *entry, struct job_packages *packages,
                           struct findings *findings)
{
    struct strings optional = packages->wanted.optional;
    for (size_t i = 0; i < optional.count; i++)
        if (!is_resolved(entry, optional.items[i]))
            note_left_out(findings, optional.items[i],
                          "it cannot be installed; name it in `dependencies` to learn why");
    packages->state = PACKAGES_READY;
    packages->asked_ms = 0;
    describe(packages, buf_span(&entry->resolved), (struct strings){0});
}

static bool wait_for_installer(const struct attempt *attempt, struct job_packages *packages,
                               struct outcome *outcome)
{
    if (delivery_is_overdue(attempt->delivery))
        return outcome_fail(outcome, STATUS_SYSTEM_ERROR, "delivery_timeout",
                            "the job's packages were not installed within "
                            "worker.delivery_timeout_s; send it again");
    packages->waited = true;
    return outcome_suspend(outcome, NEXT_WAIT);
}

static void report_failure(const struct error *failure, struct result *result)
{
    if (failure->code == ERR_SYSTEM)
        result_fail(result, STATUS_DEPENDENCY_ERROR, "index_unavailable",
                    "%s. This may pass; send the job again", failure->message);
    else
        result_fail(result, STATUS_DEPENDENCY_ERROR, "dependency_error", "%s", failure->message);
}

/* Only the run can show whether an optional import is needed, and a host may have no index. */
static bool retry_without_optional(struct job_packages *packages, struct findings *findings,
                                   struct outcome *outcome)
{
    struct strings *optional = &packages->wanted.optional;
    if (outcome->err->code == ERR_SYSTEM)
        packages->index_outage = *outcome->err;
    for (size_t i = 0; i < optional->count; i++)
        note_left_out(findings, optional->items[i], outcome->err->message);
    optional->count = 0;
    packages->asked_ms = 0;
    return outcome_suspend(outcome, NEXT_RETRY);
}

/* Returns true once `entry` has what the request asks for. */
static bool ask_cache(const struct attempt *attempt, const struct package_request *request,
                      struct job_packages *packages, struct findings *findings,
                      struct cache_entry *entry, struct outcome *outcome)
{
    if (!packages->asked_ms)
        packages->asked_ms = clock_ms();
    enum cache_status status = package_cache_get(attempt->services->cache, request,
                                                 packages->asked_ms, entry, outcome->err);
    if (status == CACHE_READY) {
        note_installed(entry, packages, findings);
        return true;
    }
    if (status == CACHE_PENDING)
        return wait_for_installer(attempt, packages, outcome);
    if (outcome->err->code == ERR_UNAVAILABLE)
        return outcome_postpone(outcome, NEXT_AWAIT_ENGINE);
    if (packages->wanted.optional.count)
        return retry_without_optional(packages, findings, outcome);
    report_failure(outcome->err, &outcome->result);
    return false;
}

bool packages_mount(const struct attempt *attempt, struct job_packages *packages,
                    struct findings *findings, struct sandbox_spec *spec, struct cache_entry *entry,
                    struct outcome *outcome)
{
    const struct job *job = attempt->job;
    const struct installer *installer = job->language->installer;
    for (size_t i = 0; i < job->dependencies.count; i++) {
        if (!check_not_denied(installer, job->dependencies.items[i], outcome))
            return false;
        package_set_add_named(&packages->wanted, job->dependencies.items[i]);
    }
    if (package_set_size(&packages->wanted) == 0) {
        packages->state = PACKAGES_READY;
        return true;
    }
    struct package_request request = {
        .installer = installer,
        .spec = spec,
        .tenant = job->tenant,
        .set = &packages->wanted,
    };
    if (!ask_cache(attempt, &request, packages, findings, entry, outcome))
        return false;
    spec->packages.path = installer->mount;
    memcpy(spec->packages.volume, entry->volume, sizeof spec->packages.volume);
    spec->preload = (struct preload){0}; /* A module that is loaded already would win over a pin. */
    return true;
}

/* Returns whether the session's container was a spare that has just what the request asks for. */
static bool take_installed_ahead(const struct attempt *attempt,
                                 const struct package_request *request, struct session *session,
                                 struct cache_entry *entry)
{
    char key[SHA256_HEX_SIZE];
    package_request_key(request, attempt->services->host.owner.deployment, key);
    if (strcmp(key, session->installed_ahead.key) != 0)
        return false;
    *entry = session->installed_ahead;
    session->installed_ahead = (struct cache_entry){0};
    return true;
}

static void describe_session(struct job_packages *packages, struct session *session,
                             const struct session_volume *volume)
{
    AUTO_BUF struct buf resolved = {0};
    AUTO_ARENA struct arena arena = {0};
    session_copy_resolved(session, volume, &resolved);
    describe(packages, resolved.len ? buf_span(&resolved) : span_of("[]"),
             session_list_other_resolved(session, volume, &arena));
}

bool packages_add_to_volume(const struct attempt *attempt, struct job_packages *packages,
                            struct findings *findings, struct session *session,
                            struct session_volume *volume, struct outcome *outcome)
{
    struct strings named = attempt->job->dependencies;
    for (size_t i = 0; i < named.count; i++) {
        if (!check_not_denied(volume->installer, named.items[i], outcome))
            return false;
        if (session_prepare_package(session, volume, named.items[i]))
            package_set_add_named(&packages->wanted, named.items[i]);
    }
    if (package_set_size(&packages->wanted) == 0) {
        packages->state = PACKAGES_READY;
        return true;
    }
    struct sandbox_spec spec = session->spec;
    spec.packages = session_volume_mount(session, volume);
    struct package_request request = {
        .installer = volume->installer,
        .spec = &spec,
        .tenant = attempt->job->tenant,
        .set = &packages->wanted,
        .generation = volume->generation,
    };
    AUTO_CACHE_ENTRY struct cache_entry entry = {0};
    if (take_installed_ahead(attempt, &request, session, &entry)) {
        packages->waited = true; /* They were installed for this session alone, as in any other. */
        note_installed(&entry, packages, findings);
    } else if (!ask_cache(attempt, &request, packages, findings, &entry, outcome)) {
        return false;
    }
    session_note_change(session);
    session_note_installed(session, volume, &entry, &packages->wanted);
    describe_session(packages, session, volume);
    return true;
}

bool packages_add_to_session(const struct attempt *attempt, struct job_packages *packages,
                             struct findings *findings, struct session *session,
                             struct outcome *outcome)
{
    struct session_volume *volume = session_volume_for(session, attempt->job->language);
    if (volume)
        return packages_add_to_volume(attempt, packages, findings, session, volume, outcome);
    packages->state = PACKAGES_READY;
    return true;
}

void packages_report_installs(const struct job *step, struct session *session,
                              struct job_packages *packages, struct findings *findings)
{
    /* A side step leaves the report to the turn that runs beside it. */
    if (!session || !session->installs || session->running_turn != TURN_NONE)
        return;
    struct install_report report = session_installs_take_report(session->installs);
    for (size_t at = 0; at < report.failures.len; at += strlen(report.failures.data + at) + 1)
        findings_add(findings, "missing_dependency", (struct source_location){0},
                     "an install from inside failed: %s", report.failures.data + at);
    buf_free(&report.failures);
    if (!report.has_installed)
        return;
    packages->waited = true;
    describe_session(packages, session,
                     session_volume_for(session, step->language ?: session->language));
}

static void add_import(const char *module, const char *package, bool optional,
                       struct job_packages *packages)
{
    if (!package_set_add_imported(&packages->wanted, package, optional))
        return;
    packages->state = PACKAGES_WANTED;
    if (!optional)
        return;
    packages->optional_names.max = MAX_OPTIONAL_NAMES_BYTES;
    missing_import_add_name(&packages->optional_names, span_of(module));
    missing_import_add_name(&packages->optional_names, package_name(package));
}

/* A job cannot install while it runs, so it gets beforehand what a session's pip would. */
static void add_pip_request(const struct attempt *attempt, struct facts *fact,
                            struct job_packages *packages)
{
    if (attempt->job->session)
        return;
    const char *package = install_request_allow(attempt->config, attempt->job->language->installer,
                                                fact->name, &fact->arena, &(struct error){0});
    if (package)
        add_import(arena_copy(&fact->arena, package_name(package)), package, true, packages);
}

void packages_add_imports(const struct attempt *attempt, struct span facts, struct strings tried,
                          struct job_packages *packages, struct findings *findings)
{
    const struct installer *installer = attempt->job->language->installer;
    for (struct facts fact = {.job = attempt->job, .members.rest = facts}; facts_next(&fact);) {
        bool optional = fact_is(&fact, "optional");
        if (fact_is(&fact, "pip"))
            add_pip_request(attempt, &fact, packages);
        if (!optional && !fact_is(&fact, "missing"))
            continue;
        if (attempt->job->framework && strings_have(attempt->job->framework->modules, fact.name))
            continue;
        const char *package = catalog_find(attempt->config, installer, fact.name, &fact.arena);
        if (!package && !optional)
            findings_add(findings, "missing_dependency", fact.location,
                         "%.200s is not installed, and does not install by itself; if it is a real "
                         "package, name it in `dependencies`",
                         fact.name);
        if (!package || (optional && strings_have(tried, package)))
            continue;
        add_import(fact.name, package, optional, packages);
    }
}

void packages_note_missing(const struct attempt *attempt, struct span facts,
                           struct findings *findings)
{
    for (struct facts fact = {.job = attempt->job, .members.rest = facts}; facts_next(&fact);)
        if (fact_is(&fact, "missing"))
            findings_add(findings, "missing_dependency", fact.location,
                         "%.200s is not installed, and this session installs no packages for "
                         "%s; " PACKAGES_OF_OTHERS_ADVICE,
                         fact.name, attempt->job->language->name);
}

static bool run_names_any(const struct execution *run, struct span names)
{
    const struct capture *out = &run->streams[STREAM_STDOUT];
    const struct capture *err = &run->streams[STREAM_STDERR];
    return missing_import_named_in(names, buf_span(&out->head), buf_span(&err->head)) ||
           missing_import_named_in(names, buf_span(&out->tail), buf_span(&err->tail));
}

/* The result's own execution is only that of the first case to fail. */
static bool failed_case_names_any(const struct buf *cases, struct span names)
{
    AUTO_BUF struct buf list = {.max = cases->len + 2};
    buf_add_text(&list, "[");
    buf_add_span(&list, buf_span(cases));
    buf_add_text(&list, "]");
    for (struct json_members item = {.rest = buf_span(&list)}; json_next(&item);) {
        AUTO_ARENA struct arena arena = {0};
        struct result_view run = result_view_decode(item.value, &arena);
        if (run.status == STATUS_ERROR &&
            missing_import_named_in(names, result_view_text(&run, STREAM_STDOUT, &arena),
                                    result_view_text(&run, STREAM_STDERR, &arena)))
            return true;
    }
    return false;
}

void packages_report_outage(const struct job_packages *packages, struct result *result)
{
    struct span names = buf_span(&packages->optional_names);
    if (packages->index_outage.code == ERR_NONE || result->status == STATUS_CANCELLED)
        return;
    if ((result->status == STATUS_ERROR && run_names_any(&result->execution, names)) ||
        failed_case_names_any(&result->cases, names))
        report_failure(&packages->index_outage, result);
}

void packages_discard_if_removed(const struct attempt *attempt, const struct cache_entry *entry,
                                 const struct error *failure)
{
    if (failure->code == ERR_CONFLICT && *entry->key)
        package_cache_discard(attempt->services->cache, entry);
}
