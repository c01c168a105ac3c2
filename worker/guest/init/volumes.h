/* Prepares and marks the volumes that a frame's fields name. */
#pragma once

#include "common/error.h"

/* Opens each new FIELD_WRITABLE volume to all users. Fails with ERR_CONFLICT if a FIELD_FILLED one
 * has no mark: the engine makes a volume that has been removed anew, and empty. */
MUST_CHECK bool volumes_prepare(struct span fields, struct error *err);

/* Marks each FIELD_FILLED volume as complete, once its content is on disk. */
MUST_CHECK bool volumes_mark_filled(struct span fields, struct error *err);
