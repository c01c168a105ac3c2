/* Prints everything about a run for a person, as `sandq audit show` does. */
#pragma once

#include "db/audit_read.h"

void audit_print_details(const struct record *record);
