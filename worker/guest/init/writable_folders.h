/* The places where a job may write, as the engine has really mounted them. */
#pragma once

#include "common/error.h"

/* Gives each its mode, once, before any job. Fails if a job could write to any other place that no
 * FIELD_KEPT names: the reset would miss that. */
MUST_CHECK bool places_prepare(struct span fields, struct error *err);
