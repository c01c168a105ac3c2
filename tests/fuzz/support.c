#include "tests/fuzz/support.h"

#include <cJSON.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz((struct span){(const char *)data, size});
    return 0;
}

void property_broken(const char *property, const char *file, int line)
{
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, property);
    abort();
}

const struct config *default_config(void)
{
    static struct config config;
    struct error err = {0};
    if (!config.languages.count) {
        clearenv();
        REQUIRE(config_load(&config, NULL, NULL, 0, &err));
    }
    return &config;
}

struct span take_bytes(struct span *input, size_t len)
{
    struct span taken = {input->data, MIN(len, input->len)};
    *input = (struct span){input->data + taken.len, input->len - taken.len};
    return taken;
}

bool same_bytes(struct span left, struct span right)
{
    return left.len == right.len && begins_with(left, right);
}

bool begins_with(struct span text, struct span start)
{
    return !start.len || (text.len >= start.len && memcmp(text.data, start.data, start.len) == 0);
}

bool contains(struct span text, const char *part)
{
    return text.len && memmem(text.data, text.len, part, strlen(part));
}

/* cJSON reads no number of over 63 characters. */
static bool may_hold_long_number(struct span text)
{
    size_t run = 0;
    for (size_t i = 0; i < text.len && run < 63; i++)
        run = text.data[i] && strchr("0123456789+-.eE", text.data[i]) ? run + 1 : 0;
    return run == 63;
}

struct span require_json(struct span text)
{
    struct span value = {0};
    struct error err = {0};
    REQUIRE(json_check(text, &value, &err));
    cJSON *second_opinion = cJSON_ParseWithLength(value.data, value.len);
    REQUIRE(second_opinion || may_hold_long_number(value));
    cJSON_Delete(second_opinion);
    return value;
}

struct span require_result(const struct buf *encoded)
{
    static const char *const texts[] = {"id", "status", "stdout", "stderr"};
    REQUIRE(!encoded->overflowed);
    struct span result = require_json(buf_span(encoded));
    for (size_t i = 0; i < ARRAY_LEN(texts); i++)
        REQUIRE(json_type_of(json_get(result, texts[i])) == JSON_STRING);
    REQUIRE(json_get(result, "exit_code").data);
    /* A member that is there twice was smuggled in by a value. */
    AUTO_ARENA struct arena arena = {0};
    for (struct json_members member = {.rest = result}; json_next(&member);)
        REQUIRE(json_get(result, json_string(member.key, &arena).data).data == member.value.data);
    return result;
}

struct span exact_bytes(struct span object, const char *name, struct arena *arena)
{
    char twin[32];
    text_format(twin, sizeof twin, "%s_base64", name);
    struct span text = json_string(json_get(object, twin), arena);
    if (!text.data)
        return json_string(json_get(object, name), arena);
    unsigned char *bytes = arena_alloc(arena, text.len + 1);
    int len = EVP_DecodeBlock(bytes, (const unsigned char *)text.data, (int)text.len);
    REQUIRE(len >= 0);
    return (struct span){(const char *)bytes, (size_t)len - strlen(strchrnul(text.data, '='))};
}
