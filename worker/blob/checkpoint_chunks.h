/* Stores the chunks of checkpoints, which are blobs that only the worker can read. */
#pragma once

#include "blob/blob_store.h"
#include "db/checkpoints.h"

/* For at most a MiB, in a store with a database. It counts against no quota, and is deleted if no
 * checkpoint has named it within 15 minutes. Of the checkpoint it reads the tenant, the runs and
 * the lineage. It fails with ERR_UNAVAILABLE or ERR_SYSTEM, or with ERR_INVALID if one of those
 * runs is erased. */
MUST_CHECK bool checkpoint_chunk_put(struct blob_store *store,
                                     const struct new_checkpoint *checkpoint, const char *hash,
                                     struct span bytes, struct error *err);
