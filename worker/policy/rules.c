#include "policy/rules.h"

#include <regex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/clock.h"
#include "common/glob.h"
#include "guest/layout.h"
#include "policy/prescan.h"

/* Matching can take time in the square of a line's length, so long ones go in pieces. */
enum { PIECE_BYTES = 2048, PIECE_OVERLAP = 256 };

#define MAX_BLOB_SOURCE_BYTES (8 * MIB)

struct bash_pattern {
    regex_t regex;
    size_t rule; /* An index into the settings' rules. */
};

struct compiled_rules {
    const struct config *config;
    struct bash_pattern *patterns;
    size_t count;
};

/* Source is gone through twice: a rule with `only_with` must know which others match at all. */
struct policy_scan {
    const struct compiled_rules *compiled;
    const struct job *job;
    enum policy policy;
    struct findings *findings; /* NULL the first time. */
    bool *matched_rules;       /* One for each of the settings' rules. */
    bool found_any;
    int64_t deadline_ms;
};

struct compiled_rules *compiled_rules_create(const struct config *config)
{
    struct compiled_rules *compiled = must_alloc(sizeof *compiled);
    size_t capacity = 1;
    for (size_t i = 0; i < config->rules.count; i++)
        capacity += rule_patterns(config->rules.items[i], INSPECTOR_BASH).count;
    *compiled = (struct compiled_rules){
        .config = config, .patterns = must_alloc(capacity * sizeof *compiled->patterns)};
    for (size_t i = 0; i < config->rules.count; i++) {
        struct strings texts = rule_patterns(config->rules.items[i], INSPECTOR_BASH);
        for (size_t j = 0; j < texts.count; j++) {
            struct bash_pattern *pattern = &compiled->patterns[compiled->count];
            pattern->rule = i;
            if (regcomp(&pattern->regex, texts.items[j], REG_EXTENDED) == 0)
                compiled->count++;
        }
    }
    return compiled;
}

void compiled_rules_free(struct compiled_rules *compiled)
{
    if (!compiled)
        return;
    for (size_t i = 0; i < compiled->count; i++)
        regfree(&compiled->patterns[i].regex);
    free(compiled->patterns);
    free(compiled);
}

static void report(const struct policy_scan *scan, const char *rule,
                   struct source_location location, struct span subject, const char *message)
{
    struct findings *findings = scan->findings;
    if (!findings)
        return;
    findings_add(findings, rule, location, "%.*s %s", (int)MIN(subject.len, 200), subject.data,
                 message);
    findings->violation = true;
    if (glob_any_matches(scan->compiled->config->alerts.rules, rule))
        findings->raises_alert = true;
}

static bool has_matched(const struct policy_scan *scan, const char *name)
{
    const struct rows *rules = &scan->compiled->config->rules;
    for (size_t i = 0; i < rules->count; i++) {
        const struct rule *rule = rules->items[i];
        if (scan->matched_rules[i] && strcmp(rule->name, name) == 0)
            return true;
    }
    return false;
}

static void report_match(struct policy_scan *scan, size_t index, struct source_location location,
                         struct span subject)
{
    const struct rule *rule = scan->compiled->config->rules.items[index];
    scan->matched_rules[index] = true;
    scan->found_any = true;
    if (!is_set(rule->only_with) || has_matched(scan, rule->only_with))
        report(scan, rule->name, location, subject, rule->message);
}

static void report_unreadable(struct policy_scan *scan, struct source_location location,
                              const char *why)
{
    scan->found_any = true;
    report(scan, "unreadable", location, span_of("the code cannot be inspected:"), why);
}

static bool path_matches(const char *path, const struct rule *rule)
{
    return glob_any_matches(rule->paths, path) && !glob_any_matches(rule->except_paths, path);
}

/* A session's `home` is judged as each of the two folders that it stands for. */
static bool named_path_matches(const char *path, const char *home, const struct rule *rule)
{
    if (!home || !path_is_within(path, home))
        return path_matches(path, rule);
    AUTO_ARENA struct arena arena = {0};
    const char *rest = path + strlen(home);
    return path_matches(arena_printf(&arena, WORK_FOLDER "%s", rest), rule) ||
           path_matches(arena_printf(&arena, HOME_FOLDER "%s", rest), rule);
}

static bool fact_matches(const struct facts *fact, const struct rule *rule)
{
    if (fact_is(fact, "path"))
        return !rule->disabled && named_path_matches(fact->name, fact->job->home, rule);
    return (fact_is(fact, "use") || fact_is(fact, "import")) &&
           glob_any_matches(rule_patterns(rule, fact->job->language->inspector), fact->name);
}

static void scan_piece(struct policy_scan *scan, struct span piece, struct source_location location)
{
    char text[PIECE_BYTES + 1];
    size_t len = 0;
    /* Bash drops NULs. */
    for (size_t i = 0; i < piece.len; i++)
        if (piece.data[i] && piece.data[i] != '\r')
            text[len++] = piece.data[i];
    text[len] = '\0';
    for (size_t i = 0; i < scan->compiled->count; i++) {
        const struct bash_pattern *pattern = &scan->compiled->patterns[i];
        regmatch_t match;
        if (regexec(&pattern->regex, text, 0, NULL, 0) != 0 ||
            regexec(&pattern->regex, text, 1, &match, 0) != 0)
            continue;
        const char *start = text + match.rm_so + strspn(text + match.rm_so, " \t;&|(`{");
        const char *end = MAX(text + match.rm_eo, start);
        while (end > start && end[-1] == ' ')
            end--;
        report_match(scan, pattern->rule, location, (struct span){start, (size_t)(end - start)});
    }
}

/* `location` is that of the first line. */
static void scan_bash(struct policy_scan *scan, struct span text, struct source_location location)
{
    const char *end = text.data + text.len;
    for (const char *line = text.data, *next; line < end; line = next + 1, location.line++) {
        next = memchr(line, '\n', (size_t)(end - line)) ?: end;
        while (line < next && (*line == ' ' || *line == '\t'))
            line++;
        for (const char *at = line; at < next && *line != '#'; at += PIECE_BYTES - PIECE_OVERLAP) {
            if (clock_ms() > scan->deadline_ms) {
                report_unreadable(scan, location, "it is too long");
                return;
            }
            scan_piece(scan, (struct span){at, MIN((size_t)(next - at), PIECE_BYTES)}, location);
            if (next - at <= PIECE_BYTES)
                break;
        }
    }
}

static void scan_bash_source(struct policy_scan *scan, const struct source_iterator *source)
{
    struct source_location start = {.file = source->file, .line = 1};
    if (!source->text.blob) {
        scan_bash(scan, source->text.bytes, start);
        return;
    }
    AUTO_CONTENT_READER struct content_reader reader = content_reader_create(source->text);
    AUTO_BUF struct buf text = {.max = MAX_BLOB_SOURCE_BYTES};
    struct error err = {0};
    struct span piece = {0};
    bool has_time = clock_ms() <= scan->deadline_ms;
    while (has_time && content_read(&reader, &piece, &err) && piece.len &&
           buf_add_span(&text, piece))
        ;
    if (text.len == content_size(source->text))
        scan_bash(scan, buf_span(&text), start);
    else
        report_unreadable(scan, (struct source_location){.file = source->file},
                          err.code == ERR_NONE ? "it is too long" : err.message);
}

static void scan_facts(struct policy_scan *scan, struct span list)
{
    const struct rows *rules = &scan->compiled->config->rules;
    for (struct facts fact = {.job = scan->job, .members.rest = list}; facts_next(&fact);) {
        /* A program with a syntax error runs nothing, and its own message says more. */
        bool is_syntax = strcmp(fact.name, "syntax") == 0;
        bool harmless = is_syntax && scan->policy < POLICY_ENFORCE;
        if (fact_is(&fact, "unreadable") && !harmless)
            report_unreadable(scan, fact.location, is_syntax ? "it has a syntax error" : fact.name);
        if (fact_is(&fact, "restricted")) {
            scan->found_any = true;
            report(scan, "restricted", fact.location, span_of("restricted:"), fact.name);
        }
        if (fact_is(&fact, "shell"))
            scan_bash(scan, span_of(fact.name), fact.location);
        for (size_t i = 0; i < rules->count; i++)
            if (fact_matches(&fact, rules->items[i]))
                report_match(scan, i, fact.location, span_of(fact.name));
    }
}

static void scan_job(struct policy_scan *scan, struct span facts)
{
    enum inspector inspector = scan->job->language->inspector;
    struct source_location nowhere = {0};
    scan->deadline_ms = clock_ms() + scan->compiled->config->policy.timeout_ms;
    if (inspector == INSPECTOR_BASH)
        for (struct source_iterator source = {.job = scan->job}; source_iterator_next(&source);)
            scan_bash_source(scan, &source);
    else if (facts.data)
        scan_facts(scan, facts);
    else if (inspector != INSPECTOR_NONE)
        report_unreadable(scan, nowhere, "the parser ran out of time or memory");
    else if (scan->policy >= POLICY_ENFORCE)
        report_unreadable(scan, nowhere, "its language has no inspector");
}

void policy_check(const struct compiled_rules *compiled, const struct job *job, enum policy policy,
                  struct span facts, struct findings *findings)
{
    if (policy == POLICY_OFF)
        return;
    AUTO_FREE bool *matched = must_alloc((compiled->config->rules.count + 1) * sizeof *matched);
    struct policy_scan scan = {
        .compiled = compiled, .job = job, .policy = policy, .matched_rules = matched};
    scan_job(&scan, facts);
    scan.findings = findings;
    if (scan.found_any)
        scan_job(&scan, facts);
}
