#include "gateway/api/protocols.h"

#include "gateway/api/e2b/commands.h"
#include "gateway/api/e2b/contexts.h"
#include "gateway/api/e2b/control.h"
#include "gateway/api/e2b/execute.h"
#include "gateway/api/e2b/files.h"
#include "gateway/api/e2b/filesystem.h"
#include "gateway/api/judge0/judge0.h"
#include "gateway/api/mcp/mcp.h"
#include "gateway/api/piston/piston.h"
#include "gateway/api/sandbox_fusion/sandbox_fusion.h"
#include "gateway/api/sandq/audit.h"
#include "gateway/api/sandq/sandq.h"
#include "gateway/api/ui.h"

/* To add a protocol, define a struct protocol in a file or folder beside this file, and list it
 * here. No two may have the same path, unless one of them needs the sandbox's header. The first
 * that is served also answers for paths that none has. */
const struct protocol *const gateway_protocols[] = {
    &e2b_execute_protocol,
    &e2b_contexts_protocol,
    &e2b_filesystem_protocol,
    &e2b_commands_protocol,
    &e2b_files_protocol,
    &e2b_health_protocol, /* It takes every other path that comes with that header. */
    &sandq_protocol,
    &sandq_audit_protocol,
    &sandbox_fusion_protocol,
    &piston_protocol,
    &e2b_control_protocol,
    &judge0_protocol,
    &judge0_root_protocol,
    &mcp_protocol,
    &ui_protocol,
    NULL,
};
