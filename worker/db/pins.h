/* The versions that a set of packages came to, as a JSON array. */
#pragma once

#include "common/buf.h"
#include "db/db_pool.h"

/* Adds nothing if none are recorded, or they have expired. */
MUST_CHECK bool pins_read(struct db_pool *db, const char *key, struct buf *resolved,
                          struct error *err);
/* Versions that have not expired stay as they are. */
MUST_CHECK bool pins_write(struct db_pool *db, const char *key, const char *resolved,
                           uint32_t life_s, struct error *err);
MUST_CHECK bool pins_forget(struct db_pool *db, const char *key, struct error *err);
