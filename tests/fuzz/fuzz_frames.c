/* The input is a byte of options, then what a hostile init sends during a run. */
#include "common/utf8.h"
#include "sandbox/frame_reader.h"
#include "tests/fuzz/support.h"

enum { WITH_SECRETS = 1, WITH_LIVE = 2, SMALL_STREAMS = 4, SMALL_RESULT = 8 };
enum { FILE_BYTES = 4096 };

/* The second begins as the first does, and the third overlaps itself. */
static const char *secrets[] = {"hunter2", "hunter22x", "abab"};

struct run {
    unsigned options;
    struct execution execution;
    struct buf written[STREAM_COUNT], streamed[STREAM_COUNT];
    int64_t messages;
};

static bool take_message(void *context, struct span message)
{
    struct run *run = context;
    AUTO_ARENA struct arena arena = {0};
    struct span object = require_json(message);
    REQUIRE(json_number(json_get(object, "seq")) == (double)run->messages);
    run->messages++;
    bool is_stderr = span_is(json_get(object, "stream"), "\"stderr\"");
    return buf_add_span(&run->streamed[is_stderr], exact_bytes(object, "text", &arena));
}

static void feed(struct run *run, struct frame_reader *reader, struct span bytes)
{
    struct frame frame;
    struct error err = {0};
    for (int64_t now_ms = 0; !reader->ended; now_ms += LIVE_INTERVAL_MS / 2) {
        size_t before = bytes.len;
        if (frame_take(&bytes, &frame) != FRAME_WHOLE) {
            REQUIRE(bytes.len == before);
            return;
        }
        REQUIRE(before - bytes.len == FRAME_HEADER_SIZE + frame.payload.len);
        if (frame.type == FRAME_STDOUT || frame.type == FRAME_STDERR)
            buf_add_span(&run->written[frame.type == FRAME_STDERR], frame.payload);
        if (!frame_reader_add(reader, &frame, &err))
            return;
        if (reader->live)
            live_output_flush(reader->live, now_ms);
    }
}

/* Returns whether the run came to its end. */
static bool read_frames(struct run *run, struct span bytes)
{
    size_t limit = run->execution.streams[STREAM_STDOUT].limit;
    struct live_output live =
        live_output_create((struct output_sink){.send = take_message, .context = run}, "id", limit);
    struct strings masked = {.items = secrets,
                             .count = run->options & WITH_SECRETS ? ARRAY_LEN(secrets) : 0};
    struct frame_reader reader = {
        .execution = &run->execution,
        .file_bytes = FILE_BYTES,
        .spool_limits = {.folder = "/tmp", .file_bytes = FILE_BYTES, .total_bytes = FILE_BYTES},
        .live = run->options & WITH_LIVE ? &live : NULL,
        .maskers = {{.secrets = masked}, {.secrets = masked}},
    };
    feed(run, &reader, bytes);
    live_output_finish(&live);
    live_output_free(&live);
    frame_reader_free(&reader);
    return reader.ended;
}

static void require_no_secret(struct span text)
{
    for (size_t i = 0; i < ARRAY_LEN(secrets); i++)
        REQUIRE(!contains(text, secrets[i]));
}

static void require_masked(const struct run *run)
{
    const struct execution *execution = &run->execution;
    for (int i = 0; i < STREAM_COUNT; i++) {
        require_no_secret(buf_span(&execution->streams[i].head));
        require_no_secret(buf_span(&execution->streams[i].tail));
        require_no_secret(buf_span(&run->streamed[i]));
    }
    require_no_secret(execution->data);
    require_no_secret(execution->exception);
    require_no_secret(execution->value);
    require_no_secret(execution->displays);
    for (const struct output_file *file = execution->files; file; file = file->next) {
        require_no_secret(span_of(file->path));
        require_no_secret(span_of(file->target ?: ""));
        require_no_secret((struct span){file->content, file->content ? file->size : 0});
        if (file->is_spooled) {
            char content[FILE_BYTES];
            REQUIRE(file_spool_read(execution->spool, file, 0, content, file->size,
                                    &(struct error){0}));
            require_no_secret((struct span){content, file->size});
        }
    }
}

static void require_within_limits(const struct execution *execution)
{
    uint64_t file_bytes = 0;
    for (const struct output_file *file = execution->files; file; file = file->next)
        file_bytes += file->content ? file->size : 0;
    REQUIRE(file_bytes <= FILE_BYTES && execution->data.len <= FILE_BYTES);
    REQUIRE(execution->exit_code >= 0 && execution->exit_code <= 255);
    REQUIRE(execution->status != STATUS_OK || execution->exit_code == 0);
}

/* Live output is a start of the stream, and all of it if the limit allows. */
static void require_streamed(const struct run *run, int stream)
{
    AUTO_BUF struct buf text = {.max = MIB};
    utf8_add_repaired(&text, buf_span(&run->written[stream]));
    REQUIRE(begins_with(buf_span(&text), buf_span(&run->streamed[stream])));
    if (run->written[stream].len < run->execution.streams[stream].limit)
        REQUIRE(run->streamed[stream].len == text.len);
}

static void require_sound_result(struct run *run)
{
    struct job job = {.id = "id"};
    /* A cap that leaves little more than space for the exception and the value makes a small input
     * do what megabytes would under a real one. */
    size_t uncut = run->execution.exception.len + 6 * run->execution.value.len;
    AUTO_BUF struct buf encoded = {.max = run->options & SMALL_RESULT ? uncut + KIB : MIB};
    AUTO_ARENA struct arena arena = {0};
    struct result result = result_create(&job, "worker", encoded.max);
    result_adopt(&result, &run->execution, &job);
    result_encode(&result, &job, &encoded);
    result_free(&result);

    struct span answer = require_result(&encoded);
    if (!(run->options & WITH_SECRETS) && !contains(json_get(answer, "truncated"), "stdout"))
        REQUIRE(same_bytes(exact_bytes(answer, "stdout", &arena),
                           buf_span(&run->written[STREAM_STDOUT])));
    for (struct json_members usage = {.rest = json_get(answer, "usage")}; json_next(&usage);)
        REQUIRE(json_number(usage.value) >= 0);
    for (struct json_members file = {.rest = json_get(answer, "files")}; json_next(&file);)
        REQUIRE(json_number(json_get(file.value, "size")) >= 0);

    AUTO_BUF struct buf duplicate = {.max = encoded.max};
    result_encode_duplicate(answer, &duplicate);
    REQUIRE(duplicate.len <= encoded.max);
    require_result(&duplicate);
}

void fuzz(struct span input)
{
    if (!input.len)
        return;
    struct run run = {.options = (uint8_t)*take_bytes(&input, 1).data};
    run.execution = execution_create(run.options & SMALL_STREAMS ? 16 : 64 * KIB);
    for (int i = 0; i < STREAM_COUNT; i++)
        run.written[i].max = run.streamed[i].max = MIB;
    if (read_frames(&run, input)) {
        require_within_limits(&run.execution);
        if (run.options & WITH_SECRETS)
            require_masked(&run);
        else if (run.options & WITH_LIVE)
            for (int i = 0; i < STREAM_COUNT; i++)
                require_streamed(&run, i);
        require_sound_result(&run);
    }
    execution_free(&run.execution);
    for (int i = 0; i < STREAM_COUNT; i++) {
        buf_free(&run.written[i]);
        buf_free(&run.streamed[i]);
    }
}
