/* A file with the id of the turn that `sandq mcp --session` waits for. If the process is killed,
 * the next one can cancel that turn, which would otherwise hold up its calls. A record is a
 * descriptor, and all of these do nothing with -1. */
#pragma once

#include "common/crypto.h"
#include "config/config.h"

/* -1 if it cannot be kept, or another process has it. `tenant` may be NULL. */
int turn_record_open(const struct config *config, const char *tenant, const char *session);
/* Returns false if no turn was under way. */
bool turn_record_read(int record, char id[UUID_SIZE]);
/* "" for none. */
void turn_record_write(int record, const char *id);
