#include "sandbox/proxy_tunnel.h"

static void open_channel(struct tunnel *tunnel, struct egress_proxy *proxy, struct frame *frame)
{
    struct tunnel_header note = {0};
    if (!frame_take_struct(frame, &note, sizeof note) || note.id == 0)
        return;
    int fd = -1;
    if (proxy && tunnel_has_free_channel(tunnel))
        fd = egress_proxy_connect(proxy);
    if (fd >= 0)
        tunnel_add(tunnel, note.id, fd);
    else
        tunnel_send_header(tunnel, FRAME_TUNNEL_CLOSE, note);
}

void proxy_tunnel_take(struct tunnel *tunnel, struct egress_proxy *proxy, struct frame *frame)
{
    if (frame->type == FRAME_TUNNEL_OPEN)
        open_channel(tunnel, proxy, frame);
    else
        tunnel_take(tunnel, frame);
}
