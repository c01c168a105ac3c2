/* SandboxFusion's protocol, which trainers such as verl speak. Like that server, it ignores fields
 * that it does not know. */
#pragma once

#include "gateway/protocol.h"

extern const struct protocol sandbox_fusion_protocol;
