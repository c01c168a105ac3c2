#include "client/session_listing.h"

#include <string.h>

#include "common/json_write.h"
#include "common/percent.h"
#include "job/path.h"

static struct file_view decode_entry(struct span json, struct arena *arena)
{
    struct file_view entry = file_view_decode(json, arena);
    entry.path = percent_decode(entry.path, arena);
    entry.type = entry.type ?: "other";
    if (entry.target)
        entry.target = percent_decode(entry.target, arena);
    return entry;
}

static bool fetch_page(struct session_listing *listing, struct error *err)
{
    AUTO_BUF struct buf job = session_client_begin_files(listing->session, "session.list");
    session_client_put_name(&job, "path", listing->path);
    json_put_int(&job, "depth", listing->depth);
    if (listing->after.len)
        session_client_put_name(&job, "after", buf_text(&listing->after));
    if (!session_client_call(listing->session, &job, &listing->page, err))
        return false;
    listing->members = (struct json_members){.rest = listing->page.view.files_json};
    return true;
}

/* A name with a secret in it comes masked, and may sort before those that have been seen. */
static bool move_past_entry(struct session_listing *listing, struct error *err)
{
    if (path_compare(listing->entry.path, buf_text(&listing->after)) <= 0)
        return error_set(err, ERR_SYSTEM, "the listing of %s does not get past %s", listing->path,
                         listing->entry.path);
    buf_free(&listing->after);
    listing->after.max = strlen(listing->entry.path);
    return buf_add_text(&listing->after, listing->entry.path);
}

bool session_listing_next(struct session_listing *listing, struct error *err)
{
    if (!json_next(&listing->members)) {
        bool has_begun = listing->page.view.json.data;
        if (has_begun && (!listing->page.view.files_truncated || !move_past_entry(listing, err)))
            return false;
        if (!fetch_page(listing, err))
            return false;
        if (!json_next(&listing->members)) {
            listing->has_gaps = listing->page.view.files_truncated;
            return false;
        }
    }
    arena_free(&listing->arena);
    listing->entry_json = listing->members.value;
    listing->entry = decode_entry(listing->entry_json, &listing->arena);
    return true;
}

void session_listing_free(struct session_listing *listing)
{
    received_result_free(&listing->page);
    buf_free(&listing->after);
    arena_free(&listing->arena);
}

bool session_stat(const struct session_client *session, const char *path,
                  struct received_result *result, struct file_view *entry, struct error *err)
{
    AUTO_BUF struct buf job = session_client_begin_files(session, "session.stat");
    session_client_put_name(&job, "path", path);
    if (!session_client_call(session, &job, result, err))
        return false;
    struct json_members files = {.rest = result->view.files_json};
    *entry = decode_entry(json_next(&files) ? files.value : (struct span){0}, &result->arena);
    return true;
}
