#include "gateway/api/e2b/upload_body.h"

#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <zlib.h>

#define FORM_TYPE "multipart/form-data"

/* The library's buffer, which also bounds a part's headers. */
enum { FORM_BUFFER_BYTES = 16 * 1024 };
enum { INFLATED_SLICE_BYTES = 64 * 1024 };
/* Added to zlib's window size, it asks for gzip's header and checksum. */
enum { WITH_GZIP_WRAPPER = 16 };

struct upload_body {
    struct upload_sink sink;
    struct buf input; /* From `decoded` on, it is yet to be decoded. */
    size_t decoded;
    bool has_file;

    bool is_gzip, has_unread_output, is_at_gzip_end;
    z_stream gzip;

    struct MHD_PostProcessor *form; /* NULL unless it is one. */
    struct buf part_name;
    bool part_has_content;
    struct error form_error;
};

/* Forms. */

/* HTML has clients escape these in a file's name. Many also double a backslash. */
static void unescape_name(struct buf *out, const char *name)
{
    static const struct {
        const char *escaped, *plain;
    } escapes[] = {{"%22", "\""}, {"%0A", "\n"}, {"%0D", "\r"}, {"%09", "\t"}, {"\\\\", "\\"}};
    while (*name) {
        size_t i = 0;
        while (i < ARRAY_LEN(escapes) && !starts_with(name, escapes[i].escaped))
            i++;
        bool is_escape = i < ARRAY_LEN(escapes);
        buf_add(out, is_escape ? escapes[i].plain : name, 1);
        name += is_escape ? strlen(escapes[i].escaped) : 1;
    }
}

/* The library marks no part's start, and may first give an empty piece of one that has content. */
static bool begin_part(struct upload_body *body, const char *field, const char *name)
{
    if (!field || strcmp(field, "file") != 0)
        return error_set(&body->form_error, ERR_INVALID,
                         "a form may have only fields named `file`");
    if (body->has_file && !body->part_has_content && strcmp(buf_text(&body->part_name), name) == 0)
        return true;
    body->has_file = true;
    body->part_has_content = false;
    buf_truncate(&body->part_name, 0);
    buf_add_text(&body->part_name, name);
    AUTO_BUF struct buf plain = {.max = FORM_BUFFER_BYTES};
    unescape_name(&plain, name);
    return body->sink.begin_file(
        body->sink.context, plain.len ? buf_span(&plain) : (struct span){0}, &body->form_error);
}

static enum MHD_Result on_part(void *context, enum MHD_ValueKind kind, const char *field,
                               const char *name, const char *type, const char *encoding,
                               const char *bytes, uint64_t offset, size_t len)
{
    (void)kind;
    (void)type;
    struct upload_body *body = context;
    if (encoding && strcasecmp(encoding, "binary") != 0 && strcasecmp(encoding, "8bit") != 0) {
        error_format(&body->form_error, ERR_INVALID,
                     "Content-Transfer-Encoding is not supported; send the file's own bytes");
        return MHD_NO;
    }
    if (offset == 0 && !begin_part(body, field, name ?: ""))
        return MHD_NO;
    body->part_has_content |= len > 0;
    struct span content = {bytes, len};
    return body->sink.add_content(body->sink.context, content, &body->form_error) ? MHD_YES
                                                                                  : MHD_NO;
}

static bool fail_form(const struct upload_body *body, struct error *err)
{
    if (!body->form_error.code)
        return error_set(err, ERR_INVALID, "the multipart form is malformed, or is cut short");
    *err = body->form_error;
    return false;
}

static bool end_form(struct upload_body *body)
{
    struct MHD_PostProcessor *form = body->form;
    body->form = NULL;
    return MHD_destroy_post_processor(form) == MHD_YES;
}

/* Single files. */

static bool begin_only_file(struct upload_body *body, struct error *err)
{
    bool has_begun = body->has_file;
    body->has_file = true;
    return has_begun || body->sink.begin_file(body->sink.context, (struct span){0}, err);
}

static bool inflate_slice(struct upload_body *body, struct span input, struct error *err)
{
    unsigned char output[INFLATED_SLICE_BYTES];
    z_stream *gzip = &body->gzip;
    /* A gzip file may be several, one after another. */
    if (body->is_at_gzip_end)
        inflateReset(gzip);
    gzip->next_in = (unsigned char *)input.data;
    gzip->avail_in = (unsigned)input.len;
    gzip->next_out = output;
    gzip->avail_out = sizeof output;
    int state = inflate(gzip, Z_NO_FLUSH);
    gzip->next_out = NULL;
    if (state != Z_OK && state != Z_STREAM_END && state != Z_BUF_ERROR)
        return error_set(err, ERR_INVALID, "the body is not valid gzip: %s", gzip->msg ?: "");
    body->decoded += input.len - gzip->avail_in;
    body->is_at_gzip_end = state == Z_STREAM_END;
    body->has_unread_output = gzip->avail_out == 0 && !body->is_at_gzip_end;
    struct span content = {(const char *)output, sizeof output - gzip->avail_out};
    return body->sink.add_content(body->sink.context, content, err);
}

/* Either. */

static bool choose_form(struct upload_body *body, const struct request *request, struct error *err)
{
    const char *type = request_header(request, MHD_HTTP_HEADER_CONTENT_TYPE) ?: "";
    const char *encoding = request_header(request, MHD_HTTP_HEADER_CONTENT_ENCODING) ?: "identity";
    bool is_form = strncasecmp(type, FORM_TYPE, strlen(FORM_TYPE)) == 0;
    bool is_gzip = strcasecmp(encoding, "gzip") == 0;
    if (!is_form && strcasecmp(type, "application/octet-stream") != 0)
        return error_set(err, ERR_INVALID,
                         "Content-Type must be application/octet-stream or " FORM_TYPE);
    if (strcasecmp(encoding, "identity") != 0 && (is_form || !is_gzip))
        return error_set(err, ERR_INVALID,
                         "Content-Encoding may only be gzip, and only with "
                         "application/octet-stream");
    if (is_gzip && inflateInit2(&body->gzip, MAX_WBITS + WITH_GZIP_WRAPPER) != Z_OK)
        return error_set(err, ERR_SYSTEM, "cannot start zlib");
    body->is_gzip = is_gzip;
    if (!is_form)
        return true;
    body->form =
        MHD_create_post_processor(request->mhd_connection, FORM_BUFFER_BYTES, on_part, body);
    return body->form || error_set(err, ERR_INVALID, "Content-Type has no usable boundary");
}

struct upload_body *upload_body_create(const struct request *request, struct upload_sink sink,
                                       struct error *err)
{
    struct upload_body *body = must_alloc(sizeof *body);
    *body = (struct upload_body){.sink = sink, .part_name.max = FORM_BUFFER_BYTES};
    if (choose_form(body, request, err))
        return body;
    upload_body_free(body);
    return NULL;
}

void upload_body_free(struct upload_body *body)
{
    if (!body)
        return;
    if (body->form)
        end_form(body);
    if (body->is_gzip)
        inflateEnd(&body->gzip);
    buf_free(&body->input);
    buf_free(&body->part_name);
    free(body);
}

bool upload_body_has_more(const struct upload_body *body)
{
    return body->decoded < body->input.len || body->has_unread_output;
}

void upload_body_add(struct upload_body *body, struct span bytes)
{
    buf_truncate(&body->input, 0);
    body->input.max = MAX(body->input.max, bytes.len);
    body->decoded = 0;
    buf_add_span(&body->input, bytes);
}

bool upload_body_decode(struct upload_body *body, struct error *err)
{
    struct span input = {buf_text(&body->input) + body->decoded,
                         MIN(body->input.len - body->decoded, FORM_BUFFER_BYTES)};
    if (!body->form && !begin_only_file(body, err))
        return false;
    if (body->is_gzip)
        return inflate_slice(body, input, err);
    body->decoded += input.len;
    if (!body->form)
        return body->sink.add_content(body->sink.context, input, err);
    return MHD_post_process(body->form, input.data, input.len) == MHD_YES || fail_form(body, err);
}

bool upload_body_end(struct upload_body *body, struct error *err)
{
    if (body->is_gzip && !body->is_at_gzip_end)
        return error_set(err, ERR_INVALID, "the gzip data is cut short");
    if (!body->form)
        return begin_only_file(body, err);
    if (!end_form(body))
        return fail_form(body, err);
    return body->has_file || error_set(err, ERR_INVALID, "the form has no field named `file`");
}
