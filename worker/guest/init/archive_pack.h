/* Makes an archive of a session's files, a page at a time. */
#pragma once

#include "guest/init/frame_stream.h"

struct archive_packer;

/* Call these as the job's user. NULL if the files take more than `max_bytes`. */
MUST_CHECK struct archive_packer *archive_pack_begin(struct frame_stream *worker,
                                                     uint64_t max_bytes, struct error *err);
void archive_pack_add_known(struct archive_packer *packer, struct span keys);
/* Works for about a millisecond. */
MUST_CHECK bool archive_pack_page(struct archive_packer *packer, bool *done, struct error *err);
/* Accepts NULL. */
void archive_pack_free(struct archive_packer *packer);
