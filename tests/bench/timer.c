/* usage: timer IN_FLIGHT GAP_MS [URL] <JOBS
 * Sends a job a line to the jobs queue, or to a gateway's URL, and prints "START_US END_US RESULT"
 * for each. It is in C so that its own cost stays small beside a job's. */
#include <curl/curl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "client/client.h"
#include "common/clock.h"

enum { PATIENCE_MS = 300000 };

struct lane {
    size_t number;
    int64_t start_us;
    CURL *request;
    struct buf response;
};

struct timer {
    struct client *client; /* NULL for HTTP. */
    CURLM *http;
    struct curl_slist *headers;
    struct lane *lanes;
    size_t lane_count;
};

static size_t keep_response(char *bytes, size_t size, size_t count, void *response)
{
    return buf_add(response, bytes, size * count) ? size * count : 0;
}

static void open_http(struct timer *timer, const char *url, size_t max_result)
{
    char key[512];
    text_format(key, sizeof key, "X-API-Key: %s", getenv("SANDQ_API_KEY") ?: "");
    timer->headers = curl_slist_append(NULL, key);
    timer->headers = curl_slist_append(timer->headers, "Content-Type: application/json");
    timer->http = curl_multi_init();
    curl_multi_setopt(timer->http, CURLMOPT_MAXCONNECTS, (long)timer->lane_count);
    for (struct lane *lane = timer->lanes; lane < timer->lanes + timer->lane_count; lane++) {
        lane->response.max = max_result;
        lane->request = curl_easy_init();
        curl_easy_setopt(lane->request, CURLOPT_URL, url);
        curl_easy_setopt(lane->request, CURLOPT_PROXY, "");
        curl_easy_setopt(lane->request, CURLOPT_NOSIGNAL, 1L);
        curl_easy_setopt(lane->request, CURLOPT_TIMEOUT_MS, (long)PATIENCE_MS);
        curl_easy_setopt(lane->request, CURLOPT_HTTPHEADER, timer->headers);
        curl_easy_setopt(lane->request, CURLOPT_WRITEFUNCTION, keep_response);
        curl_easy_setopt(lane->request, CURLOPT_WRITEDATA, &lane->response);
        curl_easy_setopt(lane->request, CURLOPT_PRIVATE, lane);
    }
}

static bool send_job(struct timer *timer, struct lane *lane, const char *job, struct error *err)
{
    buf_free(&lane->response);
    lane->start_us = clock_us();
    if (timer->client)
        return client_submit(timer->client, span_of(job), lane->number, err);
    curl_easy_setopt(lane->request, CURLOPT_COPYPOSTFIELDS, job);
    return curl_multi_add_handle(timer->http, lane->request) == CURLM_OK ||
           error_set(err, ERR_SYSTEM, "cannot start a request");
}

static struct lane *await_http(struct timer *timer, struct error *err)
{
    int count = 0;
    const CURLMsg *done = curl_multi_info_read(timer->http, &count);
    while (!done) {
        curl_multi_perform(timer->http, &count);
        done = curl_multi_info_read(timer->http, &count);
        if (!done)
            curl_multi_poll(timer->http, NULL, 0, 1000, NULL);
    }
    if (done->data.result != CURLE_OK) {
        error_format(err, ERR_UNAVAILABLE, "%s", curl_easy_strerror(done->data.result));
        return NULL;
    }
    char *lane = NULL;
    curl_easy_getinfo(done->easy_handle, CURLINFO_PRIVATE, &lane);
    curl_multi_remove_handle(timer->http, done->easy_handle);
    return (struct lane *)lane;
}

static struct lane *await_queue(struct timer *timer, struct error *err)
{
    struct client_result answer;
    if (!client_await(timer->client, PATIENCE_MS, -1, &answer, err))
        return NULL;
    if (!answer.arrived) {
        error_format(err, ERR_UNAVAILABLE, "no result came in time");
        return NULL;
    }
    timer->lanes[answer.tag].response = answer.result;
    return &timer->lanes[answer.tag];
}

static void report(const struct lane *lane)
{
    int64_t end_us = clock_us();
    struct span result = buf_span(&lane->response);
    if (result.len && result.data[result.len - 1] == '\n')
        result.len--;
    printf("%" PRId64 " %" PRId64 " %.*s\n", lane->start_us, end_us, (int)result.len, result.data);
}

static bool run(struct timer *timer, int64_t gap_ms, struct error *err)
{
    AUTO_FREE char *job = NULL;
    size_t size = 0;
    size_t busy = 0;
    while (busy < timer->lane_count && getline(&job, &size, stdin) > 0)
        if (!send_job(timer, &timer->lanes[busy++], job, err))
            return false;
    while (busy) {
        struct lane *lane = timer->client ? await_queue(timer, err) : await_http(timer, err);
        if (!lane)
            return false;
        report(lane);
        if (getline(&job, &size, stdin) <= 0) {
            busy--;
            continue;
        }
        if (gap_ms)
            clock_sleep_ms(gap_ms);
        if (!send_job(timer, lane, job, err))
            return false;
    }
    return true;
}

static void timer_free(struct timer *timer)
{
    for (size_t i = 0; i < timer->lane_count; i++) {
        curl_easy_cleanup(timer->lanes[i].request);
        buf_free(&timer->lanes[i].response);
    }
    curl_multi_cleanup(timer->http);
    curl_slist_free_all(timer->headers);
    client_close(timer->client);
    free(timer->lanes);
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        fputs("usage: timer IN_FLIGHT GAP_MS [URL] <JOBS\n", stderr);
        return 2;
    }
    struct timer timer = {.lane_count = strtoul(argv[1], NULL, 10)};
    timer.lanes = must_alloc(timer.lane_count * sizeof *timer.lanes);
    for (size_t i = 0; i < timer.lane_count; i++)
        timer.lanes[i].number = i;
    struct config config = {0};
    struct error err = {0};
    bool ok = config_load(&config, NULL, NULL, 0, &err);
    if (ok && argc > 3)
        open_http(&timer, argv[3], config_max_message(&config));
    else if (ok)
        timer.client = client_open(&config, QUEUE_JOBS, &err);
    ok = (timer.http || timer.client) && run(&timer, strtol(argv[2], NULL, 10), &err);
    if (!ok)
        fprintf(stderr, "timer: %s\n", err.message);
    timer_free(&timer);
    config_free(&config);
    return !ok;
}
