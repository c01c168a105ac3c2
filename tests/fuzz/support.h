/* What the fuzz targets share. Each defines `fuzz`, which aborts if a property does not hold. */
#pragma once

#include <string.h>

#include "common/json.h"
#include "config/config.h"

void fuzz(struct span input);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(property) ((property) ? (void)0 : property_broken(#property, __FILE__, __LINE__))
_Noreturn void property_broken(const char *property, const char *file, int line);

/* The built-in settings, whatever the environment says. */
const struct config *default_config(void);

/* Takes at most `len` bytes off the front. */
struct span take_bytes(struct span *input, size_t len);
bool same_bytes(struct span left, struct span right);
bool begins_with(struct span text, struct span start);
bool contains(struct span text, const char *part);

/* Requires JSON by both json_check and cJSON, which share no code, and returns the value. */
struct span require_json(struct span text);
/* Requires what every encoded result has, and returns it. */
struct span require_result(const struct buf *encoded);
/* The member's text or, if it has a base64 twin, its exact bytes. */
struct span exact_bytes(struct span object, const char *name, struct arena *arena);
