#include "session/packages.h"

#include <string.h>

#include "common/json.h"
#include "common/thread.h"

bool session_installs_for(const struct session *session, const struct language *language)
{
    return !language->installer || language->installer == session->language->installer;
}

bool session_has_packages_for(struct session *session, const struct language *language)
{
    HOLD(&session->packages_mutex);
    return session->resolved.len > 0 && session_installs_for(session, language);
}

void session_copy_resolved(struct session *session, struct buf *out)
{
    HOLD(&session->packages_mutex);
    buf_truncate(out, 0);
    out->max = MAX_RESOLVED_BYTES;
    buf_add_span(out, buf_span(&session->resolved));
}

bool session_has_tried(struct session *session, const char *package)
{
    HOLD(&session->packages_mutex);
    return strings_have(session->packages.optional, package);
}

static void forget_other_versions(struct session *session, const char *package)
{
    if (package_set_remove_same_name(&session->packages, package))
        session->packages_generation++;
}

bool session_prepare_package(struct session *session, const char *package)
{
    HOLD(&session->packages_mutex);
    if (strings_have(session->packages.required, package))
        return false;
    forget_other_versions(session, package);
    return true;
}

/* What one package needs can replace the version that an earlier turn named. */
static void replace_resolved(struct session *session, const struct buf *resolved)
{
    AUTO_ARENA struct arena arena = {0};
    for (struct json_members old = {.rest = buf_span(&session->resolved)}; json_next(&old);)
        if (!memmem(resolved->data, resolved->len, old.value.data, old.value.len))
            forget_other_versions(session, json_string(old.value, &arena).data);
    buf_free(&session->resolved);
    session->resolved.max = resolved->len;
    buf_add_span(&session->resolved, buf_span(resolved));
}

void session_note_installed(struct session *session, const struct cache_entry *entry,
                            const struct package_set *named)
{
    HOLD(&session->packages_mutex);
    /* Installers take turns at the volume, but those who wait for them may hear in any order. */
    if (entry->made_us < session->resolved_us) {
        session->packages_generation++;
        return;
    }
    session->resolved_us = entry->made_us;
    replace_resolved(session, &entry->resolved);
    if (named)
        package_set_merge(&session->packages, named);
}

void session_copy_packages(struct session *session, struct package_set *out)
{
    HOLD(&session->packages_mutex);
    package_set_merge(out, &session->packages);
}

void session_remember_packages(struct session *session, const struct package_set *named)
{
    HOLD(&session->packages_mutex);
    package_set_merge(&session->packages, named);
}
