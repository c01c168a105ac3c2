/* The settings of code policy and alerts. config/policy.cfg gives each meaning and default. */
#pragma once

#include "common/settings.h"

/* From the weakest to the strictest. */
enum policy { POLICY_OFF, POLICY_WARN, POLICY_ENFORCE, POLICY_RESTRICTED };
#define POLICY_NAMES "off", "warn", "enforce", "restricted"

/* Who reads a language's source: a launcher's parser, or the worker's patterns for Bash. */
enum inspector { INSPECTOR_NONE, INSPECTOR_PYTHON, INSPECTOR_NODE, INSPECTOR_BASH };

struct policy_config {
    unsigned initial, floor; /* enum policy */
    struct strings restricted_modules;
    uint32_t timeout_ms;
};

struct rule {
    const char *name, *message;
    struct strings python, node, bash, paths, except_paths;
    const char *only_with; /* May be NULL. */
    bool disabled;
};

struct alerts_config {
    const char *webhook;
    uint32_t webhook_timeout_ms;
    struct strings rules;
    bool failed_programs;
};

extern const struct setting policy_settings[], rule_settings[], alerts_settings[];

MUST_CHECK bool rules_check(const struct rows *rules, struct error *err);
/* The rule's patterns for source of that kind. */
struct strings rule_patterns(const struct rule *rule, enum inspector inspector);
