/* Joins the connections that a container's programs open through the tunnel to the egress proxy. */
#pragma once

#include "egress/egress_proxy.h"
#include "guest/tunnel.h"

/* For any tunnel frame from init. With no `proxy`, a new connection is closed. */
void proxy_tunnel_take(struct tunnel *tunnel, struct egress_proxy *proxy, struct frame *frame);
