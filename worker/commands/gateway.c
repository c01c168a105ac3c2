/* `sandq gateway` starts the HTTP server of gateway/gateway.h. */
#include "gateway/gateway.h"

#include <stdlib.h>

#include "commands/command.h"
#include "commands/interrupts.h"
#include "common/log.h"

static const char about[] =
    "Serves sandq over HTTP: it queues each request's job and answers with the result. It keeps\n"
    "no state, so several can run side by side. Keys come from SANDQ_API_KEY or gateway.keys.\n"
    "SANDQ_AUDIT_KEY is a key that may also read the default tenant's audit.\n"
    "Give it the workers' settings file, whose languages and ceilings it checks jobs against.\n"
    "SIGTERM or Ctrl-C lets waiting requests finish; a second one answers them with 503.\n";

static const struct command_help help = {
    .usage = "gateway [FLAGS]",
    .about = about,
    .examples = "  export SANDQ_API_KEY=$(openssl rand -hex 32)\n"
                "  sandq gateway &\n"
                "  curl -H \"X-API-Key: $SANDQ_API_KEY\" -d '{\"code\":\"print(6*7)\"}' "
                "localhost:8080/execute\n"
                "  sandq gateway --listen 0.0.0.0:8443 --cert-file cert.pem --key-file key.pem\n"
                "  sandq gateway --listen 10.1.0.5:8080 --keyless 10.1.0.0/16\n",
    .no_operands = true,
};

static int run(int argc, char **argv)
{
    bool no_auth = false;
    struct strings keyless = {0};
    const struct flag flags[] = {
        {"listen", 0, "HOST:PORT", "default: 127.0.0.1:8080", .setting = "gateway.listen"},
        {"cert-file", 0, "FILE", "a PEM certificate, for HTTPS", .setting = "gateway.cert_file"},
        {"key-file", 0, "FILE", "its private key", .setting = "gateway.key_file"},
        {"keyless", 0, "ADDRESS", "may call /run_code with no key; repeatable", .texts = &keyless},
        {"no-auth", 0, NULL, "let anyone call every route with no key", .on = &no_auth},
        {"max-waiting", 0, "N", "requests that may wait at once", .setting = "gateway.max_waiting"},
        LOG_FLAGS,
        {0},
    };
    AUTO_INVOCATION struct invocation call = {0};
    if (!invocation_begin(&call, argc, argv, &help, flags))
        return call.exit_code;
    if (no_auth)
        call.config.gateway.no_auth = true;
    if (keyless.count)
        call.config.gateway.keyless_addresses = keyless;

    tune_process_for_serving();
    AUTO_FD int signals = interrupts_catch_for_serving();
    struct error err = {0};
    struct default_keys keys = {.api = getenv("SANDQ_API_KEY"), .audit = getenv("SANDQ_AUDIT_KEY")};
    if (gateway_run(&call.config, keys, signals, &err))
        return EXIT_SUCCESS;
    log_error("%s", err.message);
    return err.code == ERR_INVALID ? EXIT_USAGE : EXIT_FAILURE;
}

const struct command gateway_command = {
    .name = "gateway",
    .summary = "serve jobs over HTTP",
    .run = run,
};
