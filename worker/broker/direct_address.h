/* The addresses that RabbitMQ 3 makes for direct reply-to. */
#pragma once

#include "common/base.h"

#define DIRECT_ADDRESS_PREFIX "amq.rabbitmq.reply-to"

/* Whether it is "PREFIX.PID.KEY", where PID is an Erlang process id in base64. */
bool direct_address_is_well_formed(const char *address);
