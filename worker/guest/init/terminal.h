/* Makes pseudo-terminals for a session's processes. */
#pragma once

#include "guest/process_frames.h"

struct terminal {
    int master, slave; /* The first does not block. */
};

MUST_CHECK bool terminal_open(struct terminal *terminal, struct terminal_size size,
                              struct error *err);
/* For a new process that leads its session: it becomes its controlling terminal and its streams. */
void terminal_attach_self(const struct terminal *terminal);
/* The foreground gets SIGWINCH. */
void terminal_resize(const struct terminal *terminal, struct terminal_size size);
/* Accepts descriptors of -1. */
void terminal_close(struct terminal *terminal);
