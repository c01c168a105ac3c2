/* `sandq images` lists or builds images, by running an embedded copy of scripts/images. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "commands/command.h"
#include "sandbox/image_script.h"
#include "sandbox/images.h"

static const char about[] =
    "Lists the sandq.local images with their versions, or builds them from Debian's and\n"
    "conda-forge's packages. With no NAME it builds those for Python, JavaScript, TypeScript and\n"
    "Bash, and `workspace`, which has them all. One that is current is left alone.\n"
    "A build needs root or sudo, and installs mmdebstrap with apt if that is missing.\n"
    "SANDQ_DEBIAN_MIRROR and SANDQ_DEBIAN_SECURITY_MIRROR say where the packages come from.\n";

static const struct command_help help = {
    .usage = "images [list] [FLAGS]\n"
             "       sandq images build [NAME | FILE.recipe]... [FLAGS]",
    .about = about,
    .examples = "  sandq images build\n"
                "  sandq images build go rust\n"
                "  sandq images build --rebuild python\n"
                "  sandq images build tcl.recipe\n",
};

/* Returns only on failure. */
static int exec_image_script(struct invocation *call, struct strings arguments)
{
    struct error err = {0};
    struct image_script script;
    if (!image_script_prepare(&call->config, arguments, &call->arena, &script, &err)) {
        print_note("%s", err.message);
        return EXIT_FAILURE;
    }
    char **argv = arena_alloc(&call->arena, (script.argv.count + 1) * sizeof *argv);
    memcpy(argv, script.argv.items, script.argv.count * sizeof *argv);
    signal(SIGPIPE, SIG_DFL);
    if (dup2(script.input, STDIN_FILENO) >= 0)
        execvp(argv[0], argv);
    print_note("cannot run the script that builds the images: %m");
    return EXIT_FAILURE;
}

static int build(struct invocation *call, bool rebuild, bool all)
{
    struct strings arguments = {0};
    arena_append_copy(&call->arena, &arguments, "build");
    if (rebuild)
        arena_append_copy(&call->arena, &arguments, "--rebuild");
    if (all)
        arena_append_copy(&call->arena, &arguments, "--all");
    struct strings names = {.items = call->operands.items + 1, .count = call->operands.count - 1};
    arena_append_copies(&call->arena, &arguments, names);
    return exec_image_script(call, arguments);
}

static void add_promised_version(struct invocation *call, struct strings *arguments,
                                 const struct language *language)
{
    const char *recipe = images_recipe_of(language->image);
    if (recipe && is_set(language->version))
        arena_append_copy(&call->arena, arguments,
                          arena_printf(&call->arena, "%s=%s", recipe, language->version));
}

/* Only the rows know the version of an image that is yet to be built. */
static int list(struct invocation *call)
{
    struct strings arguments = {0};
    arena_append_copy(&call->arena, &arguments, "list");
    for (size_t i = 0; i < call->config.languages.count; i++)
        for (const struct language *row = call->config.languages.items[i]; row;
             row = row->next_version)
            add_promised_version(call, &arguments, row);
    return exec_image_script(call, arguments);
}

static int run(int argc, char **argv)
{
    bool rebuild = false;
    bool all = false;
    const struct flag flags[] = {
        {"rebuild", 0, NULL, "build even if current, for security updates", .on = &rebuild},
        {"all", 0, NULL, "build every language's image", .on = &all},
        {0},
    };
    AUTO_INVOCATION struct invocation call = {0};
    if (!invocation_begin(&call, argc, argv, &help, flags))
        return call.exit_code;
    const char *action = call.operands.count ? call.operands.items[0] : "list";
    if (strcmp(action, "build") == 0)
        return build(&call, rebuild, all);
    if (strcmp(action, "list") != 0)
        return fail_usage(argv[0], "unexpected \"%s\"; did you mean `sandq images build %s`?",
                          action, action);
    if (call.operands.count > 1 || rebuild || all)
        return fail_usage(argv[0], "names, --all and --rebuild go with `sandq images build`");
    return list(&call);
}

const struct command images_command = {
    .name = "images",
    .summary = "list or build the languages' images",
    .run = run,
};
