#include "policy/rules.h"

#include <regex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/clock.h"
#include "common/glob.h"
#include "policy/prescan.h"

/* Matching can take time in the square of a line's length, so long ones go in pieces. */
enum { PIECE_BYTES = 2048, PIECE_OVERLAP = 256 };

struct pattern {
    regex_t regex;
    size_t rule;
};

struct compiled_rules {
    const struct config *config;
    struct pattern *patterns;
    size_t count;
};

/* Source is gone through twice: a rule with `only_with` must know which others match at all. */
struct policy_scan {
    const struct compiled_rules *book;
    const struct job *job;
    enum policy policy;
    struct findings *findings; /* NULL the first time. */
    uint64_t matched_rules;
    bool unreadable;
    int64_t deadline_ms;
};

struct compiled_rules *compiled_rules_create(const struct config *config)
{
    struct compiled_rules *book = must_alloc(sizeof *book);
    size_t most = 1;
    for (size_t i = 0; i < config->rules.count; i++)
        most += rule_patterns(config->rules.items[i], INSPECTOR_BASH).count;
    *book = (struct compiled_rules){config, .patterns = must_alloc(most * sizeof *book->patterns)};
    for (size_t i = 0; i < config->rules.count; i++) {
        struct strings texts = rule_patterns(config->rules.items[i], INSPECTOR_BASH);
        for (size_t j = 0; j < texts.count; j++) {
            book->patterns[book->count].rule = i;
            book->count +=
                regcomp(&book->patterns[book->count].regex, texts.items[j], REG_EXTENDED) == 0;
        }
    }
    return book;
}

void compiled_rules_free(struct compiled_rules *book)
{
    if (!book)
        return;
    for (size_t i = 0; i < book->count; i++)
        regfree(&book->patterns[i].regex);
    free(book->patterns);
    free(book);
}

static void report(const struct policy_scan *scan, const char *rule, struct place_in_source place,
                   struct span subject, const char *message)
{
    struct findings *findings = scan->findings;
    if (!findings)
        return;
    findings_add(findings, rule, place, "%.*s %s", (int)MIN(subject.len, 200), subject.data,
                 message);
    findings->violation = true;
    findings->alarming |= glob_any_matches(scan->book->config->alerts.rules, rule);
}

static void note_match(struct policy_scan *scan, size_t index, struct place_in_source place,
                       struct span subject)
{
    const struct rows *rules = &scan->book->config->rules;
    const struct rule *rule = rules->items[index];
    bool counts = !is_set(rule->only_with);
    for (size_t i = 0; !counts && i < rules->count; i++)
        counts = scan->matched_rules >> i & 1 &&
                 strcmp(((const struct rule *)rules->items[i])->name, rule->only_with) == 0;
    scan->matched_rules |= UINT64_C(1) << index;
    if (counts)
        report(scan, rule->name, place, subject, rule->message);
}

static void note_unreadable(struct policy_scan *scan, struct place_in_source place, const char *why)
{
    scan->unreadable = true;
    report(scan, "unreadable", place, span_of("the code cannot be inspected:"), why);
}

static bool fact_matches(const struct facts *fact, const struct rule *rule)
{
    if (fact_is(fact, "path"))
        return !rule->disabled && glob_any_matches(rule->paths, fact->name) &&
               !glob_any_matches(rule->except_paths, fact->name);
    return (fact_is(fact, "use") || fact_is(fact, "import")) &&
           glob_any_matches(rule_patterns(rule, fact->job->language->inspector), fact->name);
}

static void scan_facts(struct policy_scan *scan, struct span list)
{
    const struct rows *rules = &scan->book->config->rules;
    for (struct facts fact = {scan->job, .members.rest = list}; facts_next(&fact);) {
        /* A program with a syntax error runs nothing, and its own message says more. */
        bool harmless = strcmp(fact.name, "syntax") == 0 && scan->policy < POLICY_ENFORCE;
        if (fact_is(&fact, "unreadable") && !harmless)
            note_unreadable(scan, fact.place,
                            strcmp(fact.name, "syntax") == 0 ? "it has a syntax error" : fact.name);
        if (fact_is(&fact, "restricted")) {
            scan->unreadable = true;
            report(scan, "restricted", fact.place, span_of("restricted:"), fact.name);
        }
        for (size_t i = 0; i < rules->count; i++)
            if (fact_matches(&fact, rules->items[i]))
                note_match(scan, i, fact.place, span_of(fact.name));
    }
}

static void scan_piece(struct policy_scan *scan, struct span piece, struct place_in_source place)
{
    char text[PIECE_BYTES + 1];
    size_t len = 0;
    /* Bash drops NULs. */
    for (size_t i = 0; i < piece.len; i++)
        if (piece.data[i] && piece.data[i] != '\r')
            text[len++] = piece.data[i];
    text[len] = '\0';
    for (size_t i = 0; i < scan->book->count; i++) {
        const struct pattern *pattern = &scan->book->patterns[i];
        regmatch_t match;
        if (regexec(&pattern->regex, text, 0, NULL, 0) != 0 ||
            regexec(&pattern->regex, text, 1, &match, 0) != 0)
            continue;
        const char *start = text + match.rm_so + strspn(text + match.rm_so, " \t;&|(`{");
        const char *end = MAX(text + match.rm_eo, start);
        while (end > start && end[-1] == ' ')
            end--;
        note_match(scan, pattern->rule, place, (struct span){start, (size_t)(end - start)});
    }
}

static void scan_bash(struct policy_scan *scan, struct span text, const char *file)
{
    struct place_in_source place = {file, 0};
    const char *end = text.data + text.len;
    for (const char *line = text.data, *next; line < end; line = next + 1) {
        next = memchr(line, '\n', (size_t)(end - line)) ?: end;
        place.line++;
        while (line < next && (*line == ' ' || *line == '\t'))
            line++;
        for (const char *at = line; at < next && *line != '#'; at += PIECE_BYTES - PIECE_OVERLAP) {
            if (clock_ms() > scan->deadline_ms) {
                note_unreadable(scan, place, "it is too long");
                return;
            }
            scan_piece(scan, (struct span){at, MIN((size_t)(next - at), PIECE_BYTES)}, place);
            if (next - at <= PIECE_BYTES)
                break;
        }
    }
}

static void scan_text(struct policy_scan *scan, struct span facts)
{
    enum inspector inspector = scan->job->language->inspector;
    struct place_in_source nowhere = {0};
    scan->deadline_ms = clock_ms() + scan->book->config->policy.timeout_ms;
    if (inspector == INSPECTOR_BASH)
        for (struct sources source = {.job = scan->job}; sources_next(&source);)
            scan_bash(scan, source.text, source.file);
    else if (facts.data)
        scan_facts(scan, facts);
    else if (inspector != INSPECTOR_NONE)
        note_unreadable(scan, nowhere, "the parser ran out of time or memory");
    else if (scan->policy >= POLICY_ENFORCE)
        note_unreadable(scan, nowhere, "its language has no inspector");
}

void policy_check(const struct compiled_rules *book, const struct job *job, enum policy policy,
                  struct span facts, struct findings *findings)
{
    struct policy_scan scan = {book, job, .policy = policy};
    if (policy == POLICY_OFF)
        return;
    scan_text(&scan, facts);
    scan.findings = findings;
    if (scan.matched_rules || scan.unreadable)
        scan_text(&scan, facts);
}
