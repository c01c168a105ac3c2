/* /openapi.json gives docs/openapi.json as one document that is true of this gateway: with the
 * schema files that it refers to, the languages that are set up, and the operator's ceilings. */
#include <ctype.h>
#include <string.h>

#include "common/embedded.h"
#include "common/json.h"
#include "common/json_write.h"
#include "common/version.h"
#include "config/versions.h"
#include "gateway/api/sandq/handlers.h"
#include "gateway/runtimes.h"
#include "job/code_file.h"

struct openapi_writer {
    const struct config *config;
    const struct request *request;
    struct buf *out;
    const char *component; /* The name under which the file being copied stands, or NULL. */
};

static struct span embedded_document(const char *name)
{
    struct span value = {0};
    struct error ignored = {0};
    struct span text = embedded_find("docs/", name);
    return text.data && json_check(text, &value, &ignored) ? value : (struct span){0};
}

/* JSON Schema's patterns have no flag for ignoring case. */
static void add_in_any_case(struct buf *pattern, const char *name)
{
    if (strcmp(buf_text(pattern), "^(?:") != 0)
        buf_add_text(pattern, "|");
    for (const unsigned char *at = (const unsigned char *)name; *at; at++) {
        if (isalpha(*at))
            buf_printf(pattern, "[%c%c]", tolower(*at), toupper(*at));
        else
            buf_printf(pattern, "%s%c", strchr("^$\\.*+?()[]{}|", *at) ? "\\" : "", *at);
    }
}

static void add_names(struct buf *pattern, const struct language *language)
{
    add_in_any_case(pattern, language->name);
    for (size_t i = 0; i < language->aliases.count; i++)
        add_in_any_case(pattern, language->aliases.items[i]);
}

static void put_language_pattern(const struct openapi_writer *writer)
{
    AUTO_BUF struct buf pattern = {.max = writer->out->max};
    buf_add_text(&pattern, "^(?:");
    for (size_t i = 0; i < writer->config->languages.count; i++)
        add_names(&pattern, writer->config->languages.items[i]);
    buf_add_text(&pattern, ")$");
    json_put_span(writer->out, "pattern", buf_span(&pattern));
}

static void put_field_pattern(struct buf *out, const char *field, const struct buf *pattern)
{
    json_open_object(out, field);
    json_put_span(out, "pattern", buf_span(pattern));
    json_close_object(out);
}

static void add_prefixes(struct buf *pattern, const char *version)
{
    char prefix[VERSION_SIZE];
    for (int len = 1; version[len - 1]; len++)
        if (text_format(prefix, sizeof prefix, "%.*s", len, version) &&
            version_has_prefix(version, prefix))
            add_in_any_case(pattern, prefix);
}

static void put_versions_of_language(const struct openapi_writer *writer,
                                     const struct language *language)
{
    AUTO_BUF struct buf pattern = {.max = writer->out->max};
    buf_add_text(&pattern, "^(?:");
    for (const struct language *row = language; row; row = row->next_version)
        add_prefixes(&pattern, runtime_of(writer->request, row).version ?: row->version ?: "");
    buf_add_text(&pattern, ")$");
    put_field_pattern(writer->out, "version", &pattern);
}

static void put_tests_of_language(const struct openapi_writer *writer, const char *language)
{
    const struct rows *frameworks = &writer->config->frameworks;
    struct buf *out = writer->out;
    AUTO_BUF struct buf names = {.max = out->max};
    bool has_any = false;
    buf_add_text(&names, "^(?:");
    for (size_t i = 0; i < frameworks->count; i++) {
        const struct framework *framework = frameworks->items[i];
        if (strings_have(framework->languages, language)) {
            add_in_any_case(&names, framework->name);
            has_any = true;
        }
    }
    buf_add_text(&names, ")$");
    if (!has_any) {
        json_put_raw(out, "tests", span_of("{\"type\":\"null\"}"));
        return;
    }
    json_open_object(out, "tests");
    json_open_object(out, "properties");
    put_field_pattern(out, "framework", &names);
    json_close_object(out);
    json_close_object(out);
}

static void put_dependencies_of_language(struct buf *out, const struct language *language)
{
    json_open_object(out, "dependencies");
    if (!language->installer)
        json_put_int(out, "maxItems", 0);
    else if (language->installer->syntax == SYNTAX_PIP)
        json_put_text(out, "$ref", "#/components/schemas/Job/$defs/pip_packages");
    else
        json_put_text(out, "$ref", "#/components/schemas/Job/$defs/npm_packages");
    json_close_object(out);
}

static void put_fields_of_language(const struct openapi_writer *writer,
                                   const struct language *language)
{
    struct buf *out = writer->out;
    AUTO_BUF struct buf names = {.max = out->max};
    AUTO_BUF struct buf file = {.max = out->max};
    const char *extension = code_file_extension(language);
    buf_add_text(&names, "^(?:");
    add_names(&names, language);
    buf_add_text(&names, ")$");
    buf_printf(&file, "^[A-Za-z][A-Za-z0-9_]{0,63}%s%s$", *extension ? "\\" : "", extension);
    json_open_object(out, NULL);
    json_open_object(out, "properties");
    put_field_pattern(out, "language", &names);
    put_field_pattern(out, "code_file", &file);
    put_versions_of_language(writer, language);
    put_tests_of_language(writer, language->name);
    put_dependencies_of_language(out, language);
    if (!strings_have(language->compile, COMPILE_ARGS_PLACEHOLDER))
        json_put_raw(out, "compile_args", span_of("{\"maxItems\":0}"));
    json_close_object(out);
    json_close_object(out);
}

/* Generators of test data multiply an anyOf out with its neighbours, and give up at this size. */
static void put_fields_by_language(const struct openapi_writer *writer)
{
    json_open_array(writer->out, "oneOf");
    for (size_t i = 0; i < writer->config->languages.count; i++)
        put_fields_of_language(writer, writer->config->languages.items[i]);
    json_close_array(writer->out);
}

/* "x-setting" marks a schema that this gateway narrows, mostly by the operator's settings. */
static void put_setting(const struct openapi_writer *writer, const char *name)
{
    const struct limits *ceilings = &writer->config->ceilings;
    if (strcmp(name, "languages") == 0)
        put_language_pattern(writer);
    if (strcmp(name, "fields by language") == 0)
        put_fields_by_language(writer);
    if (strcmp(name, "not over HTTP") == 0)
        json_put_raw(writer->out, "enum", span_of("[false,null]"));
    if (strcmp(name, "sessions.max_age_s") == 0)
        json_put_int(writer->out, "maximum", writer->config->sessions.max_age_s);
    if (strcmp(name, "longest compile timeout") == 0)
        json_put_int(writer->out, "maximum",
                     MAX(writer->config->compile.timeout_ms, ceilings->timeout_ms));
    if (strcmp(name, "ceilings.timeout_ms in seconds") == 0)
        json_put_double(writer->out, "maximum", ceilings->timeout_ms / 1000.0);
    for (const struct setting *limit = limit_settings; limit->name; limit++)
        if (starts_with(name, "ceilings.") && strcmp(name + strlen("ceilings."), limit->name) == 0)
            json_put_double(writer->out, "maximum", limits_most(ceilings, limit));
}

/* Points a reference into a schema file at the place where that file now stands. */
static void put_reference(const struct openapi_writer *writer, const char *target)
{
    AUTO_BUF struct buf moved = {.max = KIB};
    const char *component = starts_with(target, "job.schema.json#") ? "Job" : writer->component;
    if (component)
        buf_printf(&moved, "#/components/schemas/%s%s", component, strchr(target, '#') + 1);
    json_put_text(writer->out, "$ref", component ? buf_text(&moved) : target);
}

static void put_value(struct openapi_writer writer, const char *name, struct span value);

static void put_members(struct openapi_writer writer, struct span object)
{
    for (struct json_members member = {.rest = object}; json_next(&member);) {
        AUTO_ARENA struct arena arena = {0};
        struct span key = json_string(member.key, &arena);
        const char *text = json_string(member.value, &arena).data;
        if (text && span_is(key, "x-setting"))
            put_setting(&writer, text);
        else if (text && span_is(key, "$ref"))
            put_reference(&writer, text);
        else if (text && span_is(key, "version"))
            json_put_text(writer.out, "version", SANDQ_VERSION);
        else if (!span_is(key, "$schema"))
            put_value(writer, key.data, member.value);
    }
}

static void put_value(struct openapi_writer writer, const char *name, struct span value)
{
    AUTO_ARENA struct arena arena = {0};
    if (json_type_of(value) == JSON_OBJECT) {
        struct span file =
            embedded_document(json_string(json_get(value, "$ref"), &arena).data ?: "");
        if (file.data)
            writer.component = name;
        json_open_object(writer.out, name);
        put_members(writer, file.data ? file : value);
        json_close_object(writer.out);
    } else if (json_type_of(value) == JSON_ARRAY) {
        json_open_array(writer.out, name);
        for (struct json_members element = {.rest = value}; json_next(&element);)
            put_value(writer, NULL, element.value);
        json_close_array(writer.out);
    } else {
        json_put_raw(writer.out, name, value);
    }
}

void serve_openapi(struct request *request, const struct gateway_services *services)
{
    struct buf out = {.max = MIB};
    struct openapi_writer writer = {.config = services->config, .request = request, .out = &out};
    put_value(writer, NULL, embedded_document("openapi.json"));
    request_answer_json(request, 200, out);
}
