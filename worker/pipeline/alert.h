/* What the operator should be told of a job that has been answered. */
#pragma once

#include "pipeline/attempt.h"

/* Writes the alert's routing key and its JSON, or nothing if the result calls for none. */
void alert_encode(const struct attempt *attempt, const struct result *result,
                  char key[ALERT_KEY_SIZE], struct buf *out);
