#include "commands/command.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "common/log.h"
#include "common/utf8.h"
#include "common/whole_number.h"

enum { MAX_FLAGS = 64, FIRST_LONG_FLAG = 256, HELP_COLUMN = 26 };

const struct command *command_find(const struct command *const *commands, size_t count,
                                   struct suggestion *suggestion)
{
    for (size_t i = 0; i < count; i++) {
        if (strcmp(commands[i]->name, suggestion->given) == 0)
            return commands[i];
        suggestion_offer(suggestion, commands[i]->name);
    }
    return NULL;
}

static void print_line(const char *format, va_list args) PRINTF(1, 0);
static void print_line(const char *format, va_list args)
{
    char message[2048];
    vsnprintf(message, sizeof message, format, args);
    AUTO_BUF struct buf line = {.max = 4 * sizeof message};
    utf8_add_escaped(&line, span_of(message));
    fprintf(stderr, "sandq: %s\n", buf_text(&line));
}

void write_json_line(FILE *out, struct span json)
{
    AUTO_BUF struct buf line = {.max = 3 * json.len};
    utf8_add_json_escaped(&line, json);
    fprintf(out, "%s\n", buf_text(&line));
}

void print_json_line(struct span json)
{
    write_json_line(stdout, json);
}

void print_note(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_line(format, args);
    va_end(args);
}

int fail(const struct error *err)
{
    print_note("%s", err->message);
    return EXIT_FAILURE;
}

int fail_usage(const char *command, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_line(format, args);
    va_end(args);
    fprintf(stderr, "See `sandq %s%s--help`.\n", command, *command ? " " : "");
    return EXIT_USAGE;
}

bool parse_count(const char *flag, const char *text, int64_t least, int64_t most, int64_t *count,
                 struct error *err)
{
    char label[64];
    text_format(label, sizeof label, "--%s", flag);
    return whole_number_parse(label, text, least, most, count, err);
}

bool finish_output(struct error *err)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return true;
    return error_set(err, errno == EPIPE ? ERR_CONFLICT : ERR_SYSTEM,
                     "cannot write the output: %m");
}

int end_output(int exit_code)
{
    struct error err = {0};
    if (!finish_output(&err) && err.code != ERR_CONFLICT)
        return fail(&err);
    return exit_code;
}

void tune_process_for_serving(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    mallopt(M_MMAP_THRESHOLD, 256 * KIB);
}

struct flag_parser {
    struct flag flags[MAX_FLAGS];
    size_t count;
    struct option options[MAX_FLAGS + 1];
    char letters[2 * MAX_FLAGS + 2];
    struct config_override overrides[MAX_FLAGS];
};

static void add_flags(struct flag_parser *parser, const struct flag *flags)
{
    for (; flags && flags->name && parser->count < MAX_FLAGS; flags++) {
        int code = flags->letter ?: FIRST_LONG_FLAG + (int)parser->count;
        parser->options[parser->count] = (struct option){
            .name = flags->name,
            .has_arg = flags->value_name ? required_argument : no_argument,
            .val = code,
        };
        parser->flags[parser->count++] = *flags;
        if (flags->letter)
            text_format(strchr(parser->letters, '\0'), 3, "%c%s", flags->letter,
                        flags->value_name ? ":" : "");
    }
}

static void print_help(const struct flag_parser *parser, const struct command_help *help)
{
    printf("Usage: sandq %s\n\n%s\nFlags:\n", help->usage, help->about);
    for (const struct flag *flag = parser->flags; flag < parser->flags + parser->count; flag++) {
        int width = flag->letter ? printf("  -%c, ", flag->letter) : printf("      ");
        width += printf("--%s %s", flag->name, flag->value_name ?: "");
        printf("%*s%s\n", MAX(HELP_COLUMN - width, 1), "", flag->help);
    }
    printf("\nExamples:\n%s", help->examples);
}

static void store(struct invocation *call, struct flag_parser *parser, size_t index, size_t most)
{
    const struct flag *flag = &parser->flags[index];
    if (flag->on) {
        *flag->on = true;
    } else if (flag->text) {
        *flag->text = optarg;
    } else if (flag->texts) {
        if (!flag->texts->items)
            flag->texts->items = arena_alloc(&call->arena, most * sizeof(char *));
        flag->texts->items[flag->texts->count++] = optarg;
    } else {
        char *name = arena_alloc(&call->arena, 64);
        text_format(name, 64, "--%s", flag->name);
        parser->overrides[index] =
            (struct config_override){.flag = name, .path = flag->setting, .value = optarg};
    }
}

static int reject_flag(const struct flag_parser *parser, const char *command, const char *word,
                       int code)
{
    if (code == ':')
        return fail_usage(command, "%s needs a value", word);
    if (optopt > 0 && optopt < FIRST_LONG_FLAG && !starts_with(word, "--"))
        return fail_usage(command, "unknown flag -%c", optopt);
    char given[64];
    word += strspn(word, "-");
    text_format(given, sizeof given, "%.*s", (int)strcspn(word, "="), word);
    struct suggestion suggestion = {.given = given};
    for (size_t i = 0; i < parser->count; i++)
        suggestion_offer(&suggestion, parser->flags[i].name);
    if (strcmp(given, suggestion.name) == 0)
        return fail_usage(command, "--%s takes no value", given);
    return fail_usage(command, "unknown flag --%s; did you mean --%s?", given, suggestion.name);
}

/* What an unset shell variable gives would, with "/name" after it, stand for the root. */
static bool is_empty_folder(const struct flag *flag)
{
    return flag->value_name && strcmp(flag->value_name, "FOLDER") == 0 && !*optarg;
}

static bool parse(struct invocation *call, struct flag_parser *parser, int argc, char **argv)
{
    optind = 0;
    for (;;) {
        int code = getopt_long(argc, argv, parser->letters, parser->options, NULL);
        if (code == -1)
            break;
        size_t index = 0;
        while (index < parser->count && parser->options[index].val != code)
            index++;
        if (index == parser->count) {
            call->exit_code = reject_flag(parser, argv[0], argv[optind - 1], code);
            return false;
        }
        if (is_empty_folder(&parser->flags[index])) {
            call->exit_code = fail_usage(argv[0], "--%s is empty; name a folder, such as .",
                                         parser->flags[index].name);
            return false;
        }
        store(call, parser, index, (size_t)argc);
    }
    call->operands = (struct strings){
        .items = (const char **)argv + optind,
        .count = (size_t)(argc - optind),
    };
    return true;
}

static bool check_operands(struct invocation *call, const char *command,
                           const struct command_help *help)
{
    if (!help->no_operands || call->operands.count == 0)
        return true;
    call->exit_code = fail_usage(command, "unexpected \"%s\"%s%s", call->operands.items[0],
                                 help->operand_advice ? "; " : "", help->operand_advice ?: "");
    return false;
}

bool invocation_begin(struct invocation *call, int argc, char **argv,
                      const struct command_help *help, const struct flag *flags)
{
    const char *file = NULL;
    bool wants_help = false;
    const struct flag shared[] = {
        {"config", 0, "FILE", "a settings file (default: $SANDQ_CONFIG)", .text = &file},
        {"help", 'h', NULL, "show this help", .on = &wants_help},
        {0},
    };
    struct flag_parser parser = {.letters = ":"};
    add_flags(&parser, flags);
    add_flags(&parser, shared);
    if (!parse(call, &parser, argc, argv))
        return false;
    if (wants_help) {
        print_help(&parser, help);
        return false;
    }
    if (!check_operands(call, argv[0], help))
        return false;
    struct error err = {0};
    if (!config_load(&call->config, file, parser.overrides, parser.count, &err)) {
        print_note("%s", err.message);
        call->exit_code = EXIT_USAGE;
        return false;
    }
    log_configure(call->config.log.level, call->config.log.format);
    return true;
}

void invocation_free(struct invocation *call)
{
    config_free(&call->config);
    arena_free(&call->arena);
}
