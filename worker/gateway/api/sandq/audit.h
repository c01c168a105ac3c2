/* The routes that read the audit. A key sees only its tenant's runs. */
#pragma once

#include "gateway/protocol.h"

extern const struct protocol sandq_audit_protocol;
