/* The consumers through which one broker connection takes jobs. They limit what the worker holds
 * to a job for each slot, and one more for each job that waits for something other than a slot. */
#pragma once

#include "daemon/inbox.h"

struct consumers;

/* Borrows both. It starts with no consumer. */
struct consumers *consumers_create(struct broker *broker, const struct config *config);
/* Releases memory only, since the consumers end with their connection. Accepts NULL. */
void consumers_free(struct consumers *consumers);

/* A consumer's name tells its lane. */
void consumer_name(char name[BROKER_NAME_SIZE], enum lane lane, size_t number);
enum lane consumer_lane(const char *name);

/* Starts and ends consumers to suit the inbox. On success, *consuming says whether any is left. */
MUST_CHECK bool consumers_adjust(struct consumers *consumers, const struct inbox_stats *inbox,
                                 bool *consuming, struct error *err);
/* Whether a delivery or a settlement since the last adjustment calls for another at once. */
bool consumers_need_adjusting(const struct consumers *consumers);

void consumers_note_delivery(struct consumers *consumers, const char *consumer, uint64_t tag);
void consumers_note_settlement(struct consumers *consumers, enum lane lane, uint64_t tag);
