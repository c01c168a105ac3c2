#include "client/blob_client.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "blob/blob_request.h"
#include "client/blob_window.h"
#include "client/source_reader.h"
#include "common/json_write.h"
#include "job/field_reader.h"

/* The store drops an upload that has been silent for long, and with it the pieces that it had. */
enum { MAX_SENDINGS = 3 };

/* It has either a store of its own, or a window to the workers. */
struct blob_client {
    const struct config *config;
    const char *tenant;
    struct blob_store *local;
    struct blob_window *window;
};

struct blob_client *blob_client_create(const struct config *config,
                                       const struct blob_client_options *options)
{
    struct blob_client *client = must_alloc(sizeof *client);
    *client = (struct blob_client){.config = config, .tenant = options->tenant};
    if (options->local)
        client->local = blob_store_create(config, NULL);
    else
        client->window = blob_window_create(config, options->cancel_fd);
    return client;
}

void blob_client_release(struct blob_client **client)
{
    if (!*client)
        return;
    blob_store_free((*client)->local);
    blob_window_free((*client)->window);
    free(*client);
    *client = NULL;
}

void blob_client_set_tenant(struct blob_client *client, const char *tenant)
{
    client->tenant = tenant;
}

static const char *local_tenant(const struct blob_client *client)
{
    return client->tenant ?: DEFAULT_TENANT;
}

/* Returns an open object. `hash` may be NULL. */
static struct buf begin_request(const struct blob_client *client, const char *op, const char *hash)
{
    struct buf request = {.max = config_max_message(client->config)};
    json_open_object(&request, NULL);
    json_put_text(&request, "op", op);
    json_put_text(&request, "tenant", client->tenant);
    json_put_text(&request, "blob", hash);
    return request;
}

/* Sends one request alone, and takes its answer. */
static bool call(struct blob_client *client, struct buf request, struct span *json,
                 struct error *err)
{
    struct blob_answer answer = {0};
    blob_window_clear(client->window);
    bool ok = blob_window_send(client->window, request, (struct request_note){0}, err) &&
              blob_window_take(client->window, &answer, err);
    *json = answer.json;
    return ok;
}

/* Storing. */

struct upload {
    struct blob_client *client;
    struct source_reader **wanted; /* Those not known to be stored, by hash, and each hash once. */
    size_t count;
    struct upload_progress *progress;
};

static int compare_hashes(const void *left, const void *right)
{
    return strcmp((*(struct source_reader *const *)left)->source->hash,
                  (*(struct source_reader *const *)right)->source->hash);
}

static void drop_repeated(struct upload *upload)
{
    size_t kept = 0;
    qsort(upload->wanted, upload->count, sizeof(void *), compare_hashes);
    for (size_t i = 0; i < upload->count; i++)
        if (kept == 0 || compare_hashes(&upload->wanted[kept - 1], &upload->wanted[i]) != 0)
            upload->wanted[kept++] = upload->wanted[i];
    upload->count = kept;
}

static bool ask_workers(struct blob_client *client, struct blob_info *blobs, size_t count,
                        struct error *err)
{
    struct buf request = begin_request(client, "blob.missing", NULL);
    json_open_array(&request, "blobs");
    for (size_t i = 0; i < count; i++)
        json_put_text(&request, NULL, blobs[i].hash);
    json_close_array(&request);
    struct span answer = {0};
    if (!call(client, request, &answer, err))
        return false;
    /* They are listed in the order of asking. */
    AUTO_ARENA struct arena arena = {0};
    struct json_members missing = {.rest = json_get(answer, "missing")};
    bool has_next = json_next(&missing);
    for (size_t i = 0; i < count; i++) {
        blobs[i].found = !has_next || !span_is(json_string(missing.value, &arena), blobs[i].hash);
        if (!blobs[i].found)
            has_next = json_next(&missing);
    }
    return true;
}

static bool drop_stored(struct upload *upload, struct error *err)
{
    struct blob_client *client = upload->client;
    AUTO_FREE struct blob_info *blobs = must_alloc((upload->count + 1) * sizeof *blobs);
    for (size_t i = 0; i < upload->count; i++)
        memcpy(blobs[i].hash, upload->wanted[i]->source->hash, SHA256_HEX_SIZE);
    for (size_t at = 0; at < upload->count; at += MAX_BLOBS_ASKED) {
        size_t count = MIN(upload->count - at, (size_t)MAX_BLOBS_ASKED);
        bool asked = client->local ? blob_store_renew(client->local, local_tenant(client),
                                                      blobs + at, count, err)
                                   : ask_workers(client, blobs + at, count, err);
        if (!asked)
            return false;
    }
    size_t kept = 0;
    for (size_t i = 0; i < upload->count; i++)
        if (!blobs[i].found)
            upload->wanted[kept++] = upload->wanted[i];
    upload->count = kept;
    return true;
}

static void count_sent(const struct upload *upload, size_t bytes)
{
    upload->progress->sent_bytes += bytes;
    if (upload->progress->on_change)
        upload->progress->on_change(upload->progress);
}

static bool store_locally(const struct upload *upload, struct source_reader *reader,
                          struct error *err)
{
    const struct blob_source *source = reader->source;
    AUTO_BUF struct buf piece = {.max = BLOB_READ_BYTES};
    struct blob_info stored = {0};
    struct blob_upload *stream =
        blob_upload_begin(upload->client->local, local_tenant(upload->client), source->size, err);
    bool ok = stream;
    for (uint64_t offset = 0; ok && offset < source->size; offset += piece.len) {
        ok = source_reader_read(reader, offset, &piece, err) &&
             blob_upload_write(stream, buf_span(&piece), err);
        count_sent(upload, piece.len);
    }
    ok = ok && blob_upload_finish(stream, &stored, err);
    blob_upload_free(stream);
    if (ok && strcmp(stored.hash, source->hash) != 0)
        return error_set(err, ERR_INVALID, "%s changed while it was read; try again", source->path);
    return ok;
}

static bool await_piece(const struct upload *upload, struct error *err)
{
    struct blob_answer answer;
    if (!blob_window_take(upload->client->window, &answer, err))
        return false;
    count_sent(upload, answer.note.bytes);
    return true;
}

static bool send_pieces(const struct upload *upload, struct source_reader *reader,
                        struct error *err)
{
    struct blob_window *window = upload->client->window;
    const struct blob_source *source = reader->source;
    AUTO_BUF struct buf piece = {.max = BLOB_PIECE_BYTES};
    uint64_t offset = 0;
    do {
        if ((blob_window_is_full(window) && !await_piece(upload, err)) ||
            !source_reader_read(reader, offset, &piece, err))
            return false;
        struct buf request = begin_request(upload->client, "blob.put", source->hash);
        json_put_int(&request, "size", (int64_t)source->size);
        json_put_int(&request, "offset", (int64_t)offset);
        json_put_base64(&request, "content_base64", buf_span(&piece));
        struct request_note note = {.name = source->path, .bytes = piece.len};
        if (!blob_window_send(window, request, note, err))
            return false;
        offset += piece.len;
    } while (offset < source->size);
    return true;
}

static bool send_wanted(const struct upload *upload, struct error *err)
{
    struct blob_window *window = upload->client->window;
    for (size_t i = 0; i < upload->count; i++)
        upload->progress->missing_bytes += upload->wanted[i]->source->size;
    for (size_t i = 0; i < upload->count; i++) {
        struct source_reader *reader = upload->wanted[i];
        reader->source->sent = true;
        if (!(window ? send_pieces(upload, reader, err) : store_locally(upload, reader, err)))
            return false;
    }
    while (window && !blob_window_is_empty(window))
        if (!await_piece(upload, err))
            return false;
    return true;
}

static bool put_all(struct blob_client *client, struct source_reader *readers, size_t count,
                    struct upload_progress *progress, struct error *err)
{
    AUTO_FREE struct source_reader **wanted = must_alloc((count + 1) * sizeof(void *));
    struct upload_progress unwatched = {0};
    struct upload upload = {
        .client = client, .wanted = wanted, .count = count, .progress = progress ?: &unwatched};
    for (size_t i = 0; i < count; i++) {
        wanted[i] = &readers[i];
        readers[i].source->sent = false;
        if (!source_reader_hash(&readers[i], client->config, err))
            return false;
    }
    drop_repeated(&upload);
    for (int sendings = 0; drop_stored(&upload, err); sendings++) {
        if (upload.count == 0)
            return true;
        if (sendings == MAX_SENDINGS)
            return error_set(err, ERR_UNAVAILABLE, "the store took %s, but did not keep it",
                             wanted[0]->source->path ?: "an input");
        if (!send_wanted(&upload, err))
            return false;
    }
    return false;
}

bool blob_client_put(struct blob_client *client, struct blob_source *sources, size_t count,
                     struct upload_progress *progress, struct error *err)
{
    AUTO_FREE struct source_reader *readers = must_alloc((count + 1) * sizeof *readers);
    for (size_t i = 0; i < count; i++)
        readers[i] = (struct source_reader){.source = &sources[i], .fd = -1};
    bool ok = put_all(client, readers, count, progress, err);
    for (size_t i = 0; i < count; i++)
        fd_release(&readers[i].fd);
    return ok;
}

bool blob_client_put_stream(struct blob_client *client, struct blob_source *source, int fd,
                            struct upload_progress *progress, struct error *err)
{
    struct source_reader reader = {.source = source, .fd = -1};
    bool ok = source_reader_adopt(&reader, fd, client->config, err) &&
              put_all(client, &reader, 1, progress, err);
    fd_release(&reader.fd);
    return ok;
}

/* Fetching. */

struct download {
    struct blob_client *client;
    const char *hash;
    int fd;
    struct sha256 *sum;
};

static bool write_piece(const struct download *download, struct span piece, struct error *err)
{
    sha256_add(download->sum, piece.data, piece.len);
    if (!fd_write_all(download->fd, piece))
        return error_set(err, errno == EPIPE ? ERR_CONFLICT : ERR_SYSTEM,
                         "cannot write the copy: %m");
    return true;
}

static bool fetch_locally(const struct download *download, struct error *err)
{
    AUTO_BUF struct buf piece = {.max = BLOB_READ_BYTES};
    struct blob_range range = {
        .tenant = local_tenant(download->client), .hash = download->hash, .length = piece.max};
    do {
        buf_truncate(&piece, 0);
        if (!blob_store_read(download->client->local, &range, &piece, err) ||
            !write_piece(download, buf_span(&piece), err))
            return false;
        range.offset += piece.len;
    } while (piece.len == range.length);
    return true;
}

static bool ask_for_piece(const struct download *download, uint64_t offset, struct error *err)
{
    struct buf request = begin_request(download->client, "blob.get", download->hash);
    json_put_int(&request, "offset", (int64_t)offset);
    json_put_int(&request, "length", BLOB_PIECE_BYTES);
    return blob_window_send(download->client->window, request, (struct request_note){0}, err);
}

static bool take_piece(const struct download *download, uint64_t *size, struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    struct field_reader in = {.arena = &arena, .err = err};
    struct blob_answer answer;
    struct span piece = span_of("");
    return blob_window_take(download->client->window, &answer, err) &&
           field_whole_number(&in, json_get(answer.json, "size"), 0, INT64_MAX, size) &&
           field_base64(&in, json_get(answer.json, "content_base64"), &piece) &&
           write_piece(download, piece, err);
}

/* The first piece is asked for alone, since its answer gives the size. */
static bool fetch_from_workers(const struct download *download, struct error *err)
{
    struct blob_window *window = download->client->window;
    uint64_t size = 1;
    blob_window_clear(window);
    for (uint64_t asked = 0; asked < size || !blob_window_is_empty(window);) {
        for (; asked < size && !blob_window_is_full(window); asked += BLOB_PIECE_BYTES)
            if (!ask_for_piece(download, asked, err))
                return false;
        if (!take_piece(download, &size, err))
            return false;
    }
    return true;
}

bool blob_client_get(struct blob_client *client, const char *hash, int fd, struct error *err)
{
    struct download download = {.client = client, .hash = hash, .fd = fd, .sum = sha256_begin()};
    bool ok = client->local ? fetch_locally(&download, err) : fetch_from_workers(&download, err);
    char sum[SHA256_HEX_SIZE];
    sha256_end_hex(download.sum, sum);
    if (ok && strcmp(sum, hash) != 0)
        return error_set(err, ERR_SYSTEM, "the blob %s is damaged in the store; tell the operator",
                         hash);
    return ok;
}

bool blob_client_list(struct blob_client *client, struct buf *listing, struct error *err)
{
    struct span answer = {0};
    listing->max = config_max_message(client->config);
    if (!client->local)
        return call(client, begin_request(client, "blob.list", NULL), &answer, err) &&
               buf_add_span(listing, answer);
    json_open_object(listing, NULL);
    bool listed = blob_store_list(client->local, local_tenant(client), listing, err);
    json_close_object(listing);
    return listed;
}

bool blob_client_remove(struct blob_client *client, const char *hash, struct error *err)
{
    struct span answer = {0};
    if (client->local)
        return blob_store_remove(client->local, local_tenant(client), hash, err);
    return call(client, begin_request(client, "blob.remove", hash), &answer, err);
}

bool blob_client_list_snapshots(struct blob_client *client, const char *after, struct span *page,
                                struct error *err)
{
    struct buf request = begin_request(client, "snapshot.list", NULL);
    json_put_text(&request, "after", after);
    return call(client, request, page, err);
}

bool blob_client_delete_snapshot(struct blob_client *client, const char *name, struct error *err)
{
    struct buf request = begin_request(client, "snapshot.delete", NULL);
    json_put_text(&request, "snapshot", name);
    return call(client, request, &(struct span){0}, err);
}
