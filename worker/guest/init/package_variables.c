#include "guest/init/package_variables.h"

#include <stdlib.h>
#include <unistd.h>

#include "guest/layout.h"

#define PYTHON_VOLUME "/deps"
#define NODE_VOLUME "/node_modules"

static struct {
    bool is_session, has_python, has_node;
} sandbox;

void package_variables_prepare(const struct setup_request *request)
{
    sandbox.is_session = request->session;
    sandbox.has_python =
        request->session ? access(PYTHON_VOLUME, F_OK) == 0 : request->mode == LAUNCH_FORK;
    sandbox.has_node = request->session && access(NODE_VOLUME, F_OK) == 0;
}

static void put_in_front(const char *name, const char *item, const char *separator)
{
    AUTO_BUF struct buf value = {.max = FRAME_MAX_PAYLOAD};
    const char *rest = getenv(name) ?: "";
    if (buf_printf(&value, "%s%s%s", item, *rest ? separator : "", rest))
        setenv(name, buf_text(&value), true);
}

void package_variables_set(bool is_interpreter)
{
    bool adds_commands = sandbox.is_session && !is_interpreter;
    /* An image with no PATH relies on the default, which any value would replace. */
    if (getenv("PATH"))
        put_in_front("PATH", GUEST_FOLDER "/bin", ":");
    if (adds_commands && sandbox.has_python)
        put_in_front("PATH", PYTHON_VOLUME "/bin", ":");
    if (adds_commands && sandbox.has_node)
        put_in_front("PATH", NODE_VOLUME "/.bin", ":");
    /* Not PYTHONPATH, which people replace all the time. */
    if (sandbox.has_python)
        setenv("PYTHONUSERBASE", GUEST_FOLDER "/python/user", false);
    if (sandbox.has_node)
        put_in_front("NODE_OPTIONS", "--require " GUEST_FOLDER "/node/listed-imports.js", " ");
    if (sandbox.is_session)
        setenv("SANDQ_SESSION", "1", true);
}
