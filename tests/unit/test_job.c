#include <stdlib.h>

#include "job/job.h"
#include "tests/unit/support.h"

#define PYTHON "{\"language\":\"python\",\"code\":\"\","

static struct config config;
static struct job job;
static struct error err;

/* Single quotes stand for double ones. */
static bool decode_as(const char *message_id, const char *text)
{
    static struct arena arena;
    if (!config.languages.count) {
        clearenv();
        assert_true(config_load(&config, NULL, NULL, 0, &err));
    }
    job_free(&job);
    arena_free(&arena);
    struct span body = span_of(with_double_quotes(text, &arena));
    return job_decode(&job, body, message_id, &config, &err);
}

static bool decode(const char *text)
{
    return decode_as(NULL, text);
}

TEST(null_and_absent_fields_get_the_defaults)
{
    assert_true(decode(PYTHON "'id':null,'limits':{'pids':null},'cases':null,'network':null}"));
    assert_int_equal(strlen(job.id), UUID_SIZE - 1);
    assert_string_equal(job.tenant, "default");
    assert_string_equal(job.outputs.items[0], "**");
    assert_int_equal(job.limits.timeout_ms, 30000);
    assert_int_equal(job.limits.pids, 128);
    assert_false(job.graded || job.fresh || job.has_deadline);
}

TEST(the_id_is_the_jobs_or_else_the_messages)
{
    assert_true(decode_as("message", PYTHON "'id':'own'}"));
    assert_string_equal(job.id, "own");
    assert_false(decode_as("message", "not JSON"));
    assert_string_equal(job.id, "message");
    assert_false(decode_as("\xFF", "not JSON"));
    assert_int_equal(strlen(job.id), UUID_SIZE - 1);
}

TEST(lenient_forms_are_accepted)
{
    assert_true(decode("\xEF\xBB\xBF{'language':'Py','code':'','input':['\\u0000', 1.10],"
                       "'limits':{'timeout_ms':5000.0,'memory_mb':4096},'stdin_base64':'AP8',"
                       "'outputs':['out/'],'env':{'A':'=','B':null},'context':{'user_id':42},"
                       "'files':[{'path':'/sandbox/a/../b','content':''}]}"));
    assert_string_equal(job.language->name, "python");
    assert_true(span_is(job.input, "[\"\\u0000\", 1.10]"));
    assert_int_equal(job.limits.timeout_ms, 5000);
    assert_true(spans_equal(job.stdin_bytes.bytes, BYTES("\0\xFF")));
    assert_string_equal(job.outputs.items[0], "out/**");
    assert_int_equal(job.env.count, 1);
    assert_string_equal(job.env.items[0], "A==");
    assert_string_equal(job.user_id, "42");
    assert_string_equal(job.files[0].path, "b");
}

TEST(each_fault_is_named)
{
    static const char *const rows[][2] = {
        {"[]", "must be a JSON object"},
        {"{'code':''}", "language: is required"},
        {"{'language':'py'}", "code: is required"},
        {"{'language':'cobol','code':''}", "use one of python, javascript"},
        {"{'lang':'py','code':''}", "did you mean \"language\""},
        {"{'language':'py','code':'\\u0000'}", "content_base64"},
        {"{'language':'py','code':'\\ud800'}", "lone surrogate"},
        {PYTHON "'code':''}", "\"code\" is repeated"},
        {"{'session':'s','code':'','interpreter':'a','interpreter':'a'}", "is repeated"},
        {"{'op':'interpreter.start','session':'s','interpreter':'a'}", "language: is required"},
        {PYTHON "'id\\u0000':''}", "unknown field"},
        {PYTHON "'id':''}", "id: must have 1 to 255 bytes"},
        {PYTHON "'id':7}", "id: must be a string, not a number"},
        {PYTHON "'stdin':'','stdin_base64':''}", "not both"},
        {PYTHON "'stdin_base64':'?'}", "is not base64"},
        {PYTHON "'args':['a',null]}", "args: entry 2: must be a string"},
        {PYTHON "'env':{'A':1}}", "env: \"A\": must be a string"},
        {PYTHON "'env':{'A=':''}}", "hold '='"},
        {PYTHON "'env':{'A':'','A':''}}", "repeated"},
        {PYTHON "'env':{'SANDQ_RESULT':''}}", "sandq sets this variable"},
        {PYTHON "'limits':{'timeout':1}}", "did you mean \"timeout_ms\""},
        {PYTHON "'limits':{'timeout_ms':0}}", "must be positive"},
        {PYTHON "'limits':{'cpus':-1}}", "must be positive"},
        {PYTHON "'limits':{'pids':1.5}}", "whole number"},
        {PYTHON "'limits':{'pids':'1'}}", "must be a number"},
        {PYTHON "'limits':{'memory_mb':4097}}", "above the ceiling of 4096"},
        {PYTHON "'limits':{'timeout_ms':1e999}}", "above the ceiling of 600000"},
        {PYTHON "'image':'team/a/../b'}", "docker pull"},
        {PYTHON "'image':'team/a/.'}", "docker pull"},
        {PYTHON "'image':'./team/a'}", "docker pull"},
        {PYTHON "'image':'/team/a'}", "docker pull"},
        {PYTHON "'image':'team/%2e%2e/b'}", "docker pull"},
        {PYTHON "'deadline':'tomorrow'}", "RFC 3339"},
        {PYTHON "'isolation':'none'}", "\"pooled\" or \"fresh\""},
        {PYTHON "'context':[]}", "context: must be an object"},
        {PYTHON "'outputs':['../*']}", "is not inside /sandbox"},
        {PYTHON "'files':[{'path':'../a','content':''}]}", "is not inside /sandbox"},
        {PYTHON "'files':[{'path':'a'}]}", "needs a path, and content"},
        {PYTHON "'files':[{'path':'a/','content':''}]}", "names a folder"},
        {PYTHON "'files':[{'path':'main.py/a','content':''}]}", "where `code` goes"},
        {PYTHON "'files':[{'path':'a','content':'','executable':1}]}", "true or false"},
        {PYTHON "'files':[{'path':'a/b','content':''},{'path':'a.b','content':''},"
                "{'path':'a','content':''}]}",
         "\"a\" is used twice"},
        {PYTHON "'cases':[]}", "cases: is empty"},
        {PYTHON "'cases':[{'expected':''}]}", "did you mean \"expected_stdout\""},
        {PYTHON "'cases':[{}],'stdin':''}", "each case has its own stdin"},
    };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        if (decode(rows[i][0]))
            fail_msg("accepted: %s", rows[i][0]);
        assert_int_equal(err.code, ERR_INVALID);
        assert_contains(err.message, rows[i][1]);
    }
}

TEST(what_would_not_fit_the_sandbox_is_refused)
{
    static const struct {
        const char *head, *piece;
        size_t times;
        const char *tail, *message;
    } rows[] = {
        {PYTHON "'args':['", "a", 128 * KIB, "']}", "at most 128 KiB each"},
        {PYTHON "'id':'", "a", 256, "'}", "1 to 255 bytes"},
        {PYTHON "'cases':[", "{},", MAX_CASES, "{}]}", "the most is 10000"},
        {PYTHON "'limits':{'disk_mb':1},'files':[{'path':'a','content':'", "a", MIB + 1, "'}]}",
         "raise limits.disk_mb"},
    };
    for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
        AUTO_BUF struct buf text = {.max = 2 * MIB};
        buf_add_text(&text, rows[i].head);
        add_repeated(&text, rows[i].piece, rows[i].times);
        buf_add_text(&text, rows[i].tail);
        assert_false(decode(buf_text(&text)));
        assert_contains(err.message, rows[i].message);
    }
}

TEST(a_refused_job_keeps_what_the_audit_shows)
{
    assert_false(decode("{'oops':1,'id':'a','tenant':'b','context':{'agent_id':'c'},'cases':1}"));
    assert_string_equal(job.id, "a");
    assert_string_equal(job.tenant, "b");
    assert_string_equal(job.agent_id, "c");
    assert_true(job.graded);
}

static bool are_the_same_job(const char *left, const char *right)
{
    assert_true(decode(left));
    AUTO_FREE char *first = must_strdup(job.fingerprint);
    assert_true(decode(right));
    return strcmp(first, job.fingerprint) == 0;
}

TEST(the_fingerprint_covers_what_decides_the_result)
{
    assert_true(are_the_same_job(PYTHON "'limits':{'pids':5},'env':{'A':'1','B':'2'}}",
                                 "{'env':{'B':'2','A':'1'},'limits':{'pids':5.0},'code':'',"
                                 "'language':'PY','context':{},'stdin':null,"
                                 "'deadline':'2030-01-01T00:00:00Z'}"));
    static const char *const others[] = {
        "{'language':'bash','code':''}",
        "{'language':'py','code':' '}",
        PYTHON "'stdin':'a'}",
        PYTHON "'stdin_base64':'YQ'}",
        PYTHON "'args':['']}",
        PYTHON "'env':{'A':''}}",
        PYTHON "'input':0}",
        PYTHON "'outputs':[]}",
        PYTHON "'limits':{'cpus':0.5}}",
        PYTHON "'cases':[{}]}",
        PYTHON "'isolation':'fresh'}",
        PYTHON "'files':[{'path':'a','content':''}]}",
        PYTHON "'image':'a'}",
        PYTHON "'stop_on_failure':true}",
    };
    for (size_t i = 0; i < ARRAY_LEN(others); i++)
        assert_false(are_the_same_job(PYTHON "'id':'a'}", others[i]));
}

/* Databases hold these. If it changes, jobs sent again after an upgrade are refused. */
TEST(the_fingerprint_never_changes)
{
    assert_true(decode("{'language':'py','code':'print(1)','stdin':'a','args':['b'],"
                       "'env':{'C':'d'},'input':{'e':[1.10,null]},'outputs':['*'],'image':'f',"
                       "'files':[{'path':'g','content':'h'}],'isolation':'fresh',"
                       "'limits':{'timeout_ms':5000,'cpus':0.5}}"));
    assert_string_equal(job.fingerprint,
                        "1bb140407f78daed21495bf334c6ce1be5095e20d1dfbe549c67b61c5d8f9eaf");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(null_and_absent_fields_get_the_defaults),
        cmocka_unit_test(the_id_is_the_jobs_or_else_the_messages),
        cmocka_unit_test(lenient_forms_are_accepted),
        cmocka_unit_test(each_fault_is_named),
        cmocka_unit_test(what_would_not_fit_the_sandbox_is_refused),
        cmocka_unit_test(a_refused_job_keeps_what_the_audit_shows),
        cmocka_unit_test(the_fingerprint_covers_what_decides_the_result),
        cmocka_unit_test(the_fingerprint_never_changes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
