/* Macros for writing the tables that describe settings. */
#pragma once

#include "common/settings.h"

#define AT(owner, member) .name = #member, .offset = offsetof(struct owner, member)
#define BOOL(owner, member) AT(owner, member), .type = SETTING_BOOL
#define TEXT(owner, member) AT(owner, member), .type = SETTING_TEXT
#define LIST(owner, member) AT(owner, member), .type = SETTING_LIST
#define COUNT(owner, member, low, high)                                                            \
    AT(owner, member), .type = SETTING_COUNT, .min = (low), .max = (high)
#define CHOICES(...) .type = SETTING_CHOICE, .choices = ((const char *const[]){__VA_ARGS__, NULL})
#define CHOICE(owner, member, ...) AT(owner, member), CHOICES(__VA_ARGS__)
#define RENAMED(key, owner, member) .name = (key), .offset = offsetof(struct owner, member)
#define GROUP(owner, member, table) AT(owner, member), .type = SETTING_GROUP, .members = (table)
#define ROWS(owner, member, row, table)                                                            \
    AT(owner, member), .type = SETTING_ROWS, .members = (table), .row_size = sizeof(struct row)

enum { DAY_S = 86400, DAY_MS = DAY_S * 1000 };

/* Describes struct config. */
extern const struct setting config_schema[];
