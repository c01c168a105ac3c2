/* Writes to a container's standard input, and reads its output. Use from one thread at a time. */
#pragma once

#include "docker/docker.h"

struct attachment;

/* Attach before the start, so that nothing is missed and the container dies with the stream. */
MUST_CHECK struct attachment *docker_attach(struct docker *docker, const char *name,
                                            struct error *err);
void attachment_close(struct attachment *attachment);

MUST_CHECK bool attachment_send(struct attachment *attachment, struct span bytes,
                                int64_t deadline_ms, struct error *err);
/* Never blocks. Returns how much it took, or -1 if the stream has broken. After 0, it must be
 * offered the same bytes at the same address. */
ssize_t attachment_send_some(struct attachment *attachment, struct span bytes);

enum attach_status { ATTACH_READ, ATTACH_WOULD_BLOCK, ATTACH_ENDED };
/* Adds up to ATTACH_READ_BYTES of stdout, without blocking. Fills `err` if the stream has ended.
 * Poll the descriptor only after ATTACH_WOULD_BLOCK, since TLS buffers what it has read. */
enum attach_status attachment_receive(struct attachment *attachment, struct buf *out,
                                      struct error *err);
int attachment_fd(const struct attachment *attachment);
#define ATTACH_READ_BYTES (64 * KIB)
