#include "daemon/tenant_waits.h"

#include <string.h>

#include "common/thread.h"
#include "common/utf8.h"

#define METRIC "sandq_tenant_wait_seconds"

/* NULL if every label is in use. */
static struct tenant_wait *find_or_add(struct tenant_waits *waits, const char *tenant,
                                       int64_t now_ms)
{
    struct tenant_wait *unused = NULL;
    for (struct tenant_wait *it = waits->labelled; it < waits->labelled + waits->count; it++) {
        if (strcmp(it->tenant, tenant) == 0)
            return it;
        if (now_ms - it->used_ms >= TENANT_LABEL_IDLE_MS)
            unused = it;
    }
    if (waits->count < MAX_LABELLED_TENANTS)
        unused = &waits->labelled[waits->count++];
    if (unused) {
        *unused = (struct tenant_wait){0};
        text_format(unused->tenant, sizeof unused->tenant, "%s", tenant);
    }
    return unused;
}

void tenant_waits_add(struct tenant_waits *waits, const char *tenant, int64_t wait_us,
                      int64_t now_ms)
{
    HOLD(&waits->mutex);
    /* A broker's user may have a name that no label can hold. */
    struct tenant_wait *own =
        utf8_is_text(span_of(tenant)) ? find_or_add(waits, tenant, now_ms) : NULL;
    if (own)
        own->used_ms = now_ms;
    histogram_add(own ? &own->histogram : &waits->others, wait_us);
}

static void put_tenant(struct buf *out, const char *tenant, const struct histogram *histogram)
{
    AUTO_BUF struct buf label = {.max = KIB};
    buf_add_text(&label, "tenant=\"");
    for (const char *at = tenant; *at; at++) {
        if (*at == '\\' || *at == '"' || *at == '\n')
            buf_add_text(&label, "\\");
        buf_add(&label, *at == '\n' ? "n" : at, 1);
    }
    buf_add_text(&label, "\"");
    metrics_put_histogram(out, METRIC, buf_text(&label), histogram);
}

void tenant_waits_put_metrics(struct tenant_waits *waits, struct buf *out)
{
    metrics_describe(out, METRIC, "histogram",
                     "Time from first reaching a worker to starting, by tenant.");
    HOLD(&waits->mutex);
    for (size_t i = 0; i < waits->count; i++)
        put_tenant(out, waits->labelled[i].tenant, &waits->labelled[i].histogram);
    put_tenant(out, "", &waits->others);
}
