#include "mcp/message.h"

#include "common/json.h"
#include "support.h"

#define RPC(members) "{\"jsonrpc\":\"2.0\"," members "}"
#define VERSION "\"io.modelcontextprotocol/protocolVersion\":\"2026-07-28\""

static const struct {
    const char *text;
    enum mcp_kind kind;
    int code;
    const char *id;
} cases[] = {
    {RPC("\"id\":0,\"method\":\"ping\""), MCP_PING, 0, "0"},
    {RPC("\"id\":9007199254740993,\"method\":\"tools\\/call\""), MCP_CALL_TOOL, 0,
     "9007199254740993"},
    {RPC("\"method\":\"tools/call\""), MCP_IGNORE, 0, NULL},
    {RPC("\"id\":1,\"result\":{}"), MCP_IGNORE, 0, "1"},
    {RPC("\"method\":\"notifications/cancelled\",\"params\":{\"requestId\":\"a\"}"), MCP_CANCEL, 0,
     "\"a\""},
    {RPC("\"method\":\"notifications/cancelled\",\"params\":[1]"), MCP_IGNORE, 0, NULL},
    {RPC("\"id\":null,\"method\":\"ping\""), MCP_REFUSE, MCP_INVALID_REQUEST, NULL},
    {RPC("\"id\":1,\"method\":\"ping\\u0000\""), MCP_REFUSE, MCP_METHOD_NOT_FOUND, "1"},
    {RPC("\"id\":1,\"method\":\"ping\",\"params\":3"), MCP_REFUSE, MCP_INVALID_PARAMS, "1"},
    {RPC("\"id\":1,\"method\":\"server/discover\""), MCP_REFUSE, MCP_INVALID_PARAMS, "1"},
    {RPC("\"id\":1,\"method\":\"tools/list\",\"params\":{\"_meta\":{" VERSION "}}"), MCP_REFUSE,
     MCP_INVALID_PARAMS, "1"},
    {"{\"id\":1,\"method\":\"ping\"}", MCP_REFUSE, MCP_INVALID_REQUEST, "1"},
    {"[]", MCP_REFUSE, MCP_INVALID_REQUEST, NULL},
    {"[[\"id\"]]", MCP_REFUSE, MCP_INVALID_REQUEST, NULL},
    {"{", MCP_REFUSE, MCP_PARSE_ERROR, NULL},
};

TEST(each_message_is_told_apart)
{
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct arena arena = {0};

        struct mcp_line line = mcp_parse(span_of(cases[i].text), &arena);

        assert_int_equal(line.count, 1);
        if (line.messages->kind != cases[i].kind || (int)line.messages->code != cases[i].code ||
            !spans_equal(line.messages->id, span_of(cases[i].id)))
            fail_msg("misread %s", cases[i].text);
        arena_free(&arena);
    }
}

TEST(ids_are_compared_by_meaning)
{
    assert_true(mcp_same_id(span_of("\"a\""), span_of("\"\\u0061\"")));
    assert_false(mcp_same_id(span_of("1"), span_of("\"1\"")));
    assert_false(mcp_same_id(span_of(NULL), span_of(NULL)));
}

TEST(a_damaged_message_is_refused_in_one_line_of_json)
{
    for (int round = 0; round < 3000; round++) {
        struct arena arena = {0};
        struct buf out = {.max = 4 * KIB};
        char *text = arena_copy(&arena, span_of(cases[random_below(ARRAY_LEN(cases))].text));
        text[random_below(strlen(text))] = "\"\\{}[],:1\n\xff"[random_below(11)];
        struct mcp_message *message = mcp_parse(span_of(text), &arena).messages;
        struct span value;
        struct error err = {0};

        if (message && message->kind == MCP_REFUSE) {
            mcp_write_error(message, message->code, message->reason, &out);
            assert_true(json_check(buf_span(&out), &value, &err));
            assert_null(strchr(buf_text(&out), '\n'));
        }
        buf_free(&out);
        arena_free(&arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_message_is_told_apart),
        cmocka_unit_test(ids_are_compared_by_meaning),
        cmocka_unit_test(a_damaged_message_is_refused_in_one_line_of_json),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
