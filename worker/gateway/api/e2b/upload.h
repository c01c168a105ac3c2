/* POST /files. It gathers the body's files into a write step, and reads on once that has its
 * result.
 */
#pragma once

#include "gateway/request.h"

void e2b_serve_upload(struct request *request, const struct gateway_services *services);
