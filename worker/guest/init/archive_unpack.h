/* Writes an archive's files into a new session, as if they had always been there. */
#pragma once

#include "guest/init/init.h"

struct archive_unpacker;

/* Call these as the job's user. */
struct archive_unpacker *archive_unpack_begin(struct init *init);
void archive_unpack_add_bytes(struct archive_unpacker *unpacker, struct span bytes);
/* Writes what has been added since the last chunk. */
MUST_CHECK bool archive_unpack_chunk(struct archive_unpacker *unpacker, struct error *err);
MUST_CHECK bool archive_unpack_end(struct archive_unpacker *unpacker, struct error *err);
/* Accepts NULL. */
void archive_unpack_free(struct archive_unpacker *unpacker);
