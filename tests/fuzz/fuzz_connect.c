/* The input is the body of a streaming call to E2B's process service. */
#include "common/json_write.h"
#include "common/shell_words.h"
#include "gateway/api/e2b/command_messages.h"
#include "gateway/api/e2b/connect.h"
#include "tests/fuzz/support.h"

/* Bash must see the program and its arguments, and nothing else. */
static void check_words(struct span config, struct span step)
{
    AUTO_ARENA struct arena arena = {0};
    struct error err = {0};
    struct strings words = {0};
    if (json_get(step, "login").data)
        return;
    const char *command = json_string(json_get(step, "command"), &arena).data;
    REQUIRE(shell_words_split(command, &words, &arena, &err));
    REQUIRE(words.count == 2 + json_count(json_get(config, "args")));
    REQUIRE(span_is(json_string(json_get(config, "cmd"), &arena), words.items[1]));
    size_t at = 2;
    for (struct json_members it = {.rest = json_get(config, "args")}; json_next(&it);)
        REQUIRE(span_is(json_string(it.value, &arena), words.items[at++]));
}

static void check_message(struct span message)
{
    struct error err = {0};
    AUTO_BUF struct buf step = {.max = 16 * message.len + KIB};
    json_open_object(&step, NULL);
    bool starts = command_put_start(&step, message, "name", &err);
    if (!starts && command_put_selector(&step, message, &err) &&
        !command_put_signal(&step, message, &err))
        command_put_size(&step, message);
    json_close_object(&step);
    struct span object = {0};
    REQUIRE(!step.overflowed && json_check(buf_span(&step), &object, &err));
    if (starts)
        check_words(json_get(message, "process"), object);

    AUTO_BUF struct buf bytes = {.max = message.len};
    REQUIRE(command_add_input(&bytes, message, &err) || err.code == ERR_INVALID);
}

void fuzz(struct span input)
{
    while (input.len) {
        struct span before = input;
        struct span message = {0};
        struct error err = {0};
        if (!connect_take_frame(&input, &message, &err)) {
            REQUIRE(*err.message);
            return;
        }
        size_t frame_bytes = before.len - input.len;
        REQUIRE(connect_has_frame((struct span){before.data, frame_bytes}));
        REQUIRE(!connect_has_frame((struct span){before.data, frame_bytes - 1}));
        REQUIRE(message.data > before.data && message.data + message.len <= input.data);
        check_message(message);
    }
}
