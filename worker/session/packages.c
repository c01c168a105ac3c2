#include "session/packages.h"

#include <string.h>

#include "common/json.h"
#include "common/log.h"
#include "common/thread.h"
#include "docker/volume.h"
#include "job/field_reader.h"

struct session_volume *session_volume_for(struct session *session, const struct language *language)
{
    const struct installer *installer = language->installer ?: session->language->installer;
    struct session_volume *volume = installer ? &session->volumes[installer->syntax] : NULL;
    return volume && volume->installer == installer ? volume : NULL;
}

struct package_mount session_volume_mount(const struct session *session,
                                          const struct session_volume *volume)
{
    if (volume->installer == session->language->installer)
        return session->spec.packages;
    return spec_other_packages(session->container, volume->installer);
}

static void destroy_volume(const struct session *session, struct session_volume *volume,
                           const struct sandbox_host *host)
{
    struct error err = {0};
    package_set_free(&volume->packages);
    buf_free(&volume->resolved);
    if (!session->docker || !volume->installer)
        return;
    struct package_mount mount = session_volume_mount(session, volume);
    /* If an installer still has it, a later sweep removes it. */
    if (!docker_remove_volume(host->docker, mount.volume, &err))
        log_debug("cannot remove a session's volume yet: %s", err.message);
}

void session_destroy_volumes(struct session *session, const struct sandbox_host *host)
{
    for (size_t i = 0; i < PACKAGE_SYNTAXES; i++)
        destroy_volume(session, &session->volumes[i], host);
}

bool session_installs_for(struct session *session, const struct language *language)
{
    return !language->installer || session_volume_for(session, language);
}

bool session_has_packages_for(struct session *session, const struct language *language)
{
    const struct session_volume *volume = session_volume_for(session, language);
    HOLD(&session->packages_mutex);
    return volume && volume->resolved.len > 0;
}

void session_copy_resolved(struct session *session, const struct session_volume *volume,
                           struct buf *out)
{
    HOLD(&session->packages_mutex);
    buf_truncate(out, 0);
    out->max = MAX_RESOLVED_BYTES;
    if (volume)
        buf_add_span(out, buf_span(&volume->resolved));
}

struct strings session_list_other_resolved(struct session *session,
                                           const struct session_volume *volume, struct arena *arena)
{
    struct field_reader in = {.arena = arena, .err = &(struct error){0}};
    struct strings all = {0};
    HOLD(&session->packages_mutex);
    for (size_t i = 0; i < PACKAGE_SYNTAXES; i++) {
        const struct session_volume *other = &session->volumes[i];
        struct strings exact = {0};
        if (other != volume && other->resolved.len &&
            field_texts(&in, buf_span(&other->resolved), &exact))
            arena_append_copies(arena, &all, exact);
    }
    return all;
}

bool session_has_tried(struct session *session, const struct session_volume *volume,
                       const char *package)
{
    HOLD(&session->packages_mutex);
    return strings_have(volume->packages.optional, package);
}

static void forget_other_versions(struct session_volume *volume, const char *package)
{
    if (package_set_remove_same_name(&volume->packages, package))
        volume->generation++;
}

bool session_prepare_package(struct session *session, struct session_volume *volume,
                             const char *package)
{
    HOLD(&session->packages_mutex);
    if (strings_have(volume->packages.required, package))
        return false;
    forget_other_versions(volume, package);
    return true;
}

/* What one package needs can replace the version that an earlier turn named. */
static void replace_resolved(struct session_volume *volume, const struct buf *resolved)
{
    AUTO_ARENA struct arena arena = {0};
    for (struct json_members old = {.rest = buf_span(&volume->resolved)}; json_next(&old);)
        if (!memmem(resolved->data, resolved->len, old.value.data, old.value.len))
            forget_other_versions(volume, json_string(old.value, &arena).data);
    buf_free(&volume->resolved);
    volume->resolved.max = resolved->len;
    buf_add_span(&volume->resolved, buf_span(resolved));
}

void session_note_installed(struct session *session, struct session_volume *volume,
                            const struct cache_entry *entry, const struct package_set *named)
{
    HOLD(&session->packages_mutex);
    /* Installers take turns at the volume, but those who wait for them may hear in any order. */
    if (entry->made_us < volume->resolved_us) {
        volume->generation++;
        return;
    }
    volume->resolved_us = entry->made_us;
    replace_resolved(volume, &entry->resolved);
    if (named)
        package_set_merge(&volume->packages, named);
}

void session_copy_packages(struct session *session, const struct session_volume *volume,
                           struct package_set *out)
{
    HOLD(&session->packages_mutex);
    if (volume)
        package_set_merge(out, &volume->packages);
}

void session_remember_packages(struct session *session, struct session_volume *volume,
                               const struct package_set *named)
{
    HOLD(&session->packages_mutex);
    if (volume)
        package_set_merge(&volume->packages, named);
}
