/* The handlers of the routes in control.c. */
#pragma once

#include "gateway/request.h"
#include "gateway/services.h"

typedef void e2b_handler(struct request *request, const struct gateway_services *services);

e2b_handler e2b_serve_create, e2b_serve_fork;
e2b_handler e2b_serve_info, e2b_serve_connect, e2b_serve_timeout, e2b_serve_retention,
    e2b_serve_pause, e2b_serve_kill;
e2b_handler e2b_serve_list, e2b_serve_list_running, e2b_serve_list_snapshots,
    e2b_serve_find_template;
e2b_handler e2b_serve_snapshot, e2b_serve_delete_snapshot;
