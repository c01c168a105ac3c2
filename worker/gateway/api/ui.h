/* The files of the page, from worker/ui. They need no key: the page asks for one, and fetches its
 * data from sandq's own API. */
#pragma once

#include "gateway/protocol.h"

extern const struct protocol ui_protocol;
