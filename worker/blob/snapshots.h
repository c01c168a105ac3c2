/* Lists and deletes a tenant's snapshots. Errors are those of blob_store.h. */
#pragma once

#include "blob/blob_store.h"

enum { SNAPSHOTS_PER_PAGE = 200 };
/* A page takes less than this. */
#define SNAPSHOT_PAGE_BYTES (768 * KIB)

/* Adds to an open object `snapshots`, in the order of their names, and `next`: the `after` of the
 * following page, or null. `after` may be NULL. */
MUST_CHECK bool snapshots_list(const struct blob_store *store, const char *tenant,
                               const char *after, struct buf *out, struct error *err);
/* Its chunks go soon after, unless another checkpoint has them. */
MUST_CHECK bool snapshots_delete(const struct blob_store *store, const char *tenant,
                                 const char *name, struct error *err);
