/* Stores the chunks of checkpoints, which are blobs that only the worker can read. */
#pragma once

#include "blob/blob_store.h"

/* For at most a MiB, in a store with a database. It counts against no quota, and is deleted if no
 * checkpoint has named it within 15 minutes. It fails with ERR_UNAVAILABLE or ERR_SYSTEM. */
MUST_CHECK bool checkpoint_chunk_put(struct blob_store *store, const char *tenant, const char *hash,
                                     struct span bytes, struct error *err);
