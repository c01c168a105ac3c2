#include "commands/session_invocation.h"

#include "commands/run_output.h"

void session_invocation_free(struct session_invocation *session)
{
    if (session->client.sender)
        print_session_notes(session->client.sender);
    job_sender_release(&session->client.sender);
    invocation_free(&session->call);
}

bool session_invocation_begin(struct session_invocation *session, int argc, char **argv,
                              const struct session_syntax *syntax, int cancel_fd)
{
    struct invocation *call = &session->call;
    if (!invocation_begin(call, argc, argv, syntax->help, syntax->flags))
        return false;
    struct strings given = call->operands;
    if (given.count <= syntax->min_operands)
        call->exit_code =
            fail_usage(argv[0], "name the session%s", syntax->min_operands ? " and a file" : "");
    else if (given.count > syntax->max_operands + 1)
        call->exit_code =
            fail_usage(argv[0], "unexpected \"%s\"", given.items[syntax->max_operands + 1]);
    if (call->exit_code)
        return false;
    session->sending.cancel_fd = cancel_fd;
    session->client = (struct session_client){
        .sender = job_sender_create(&call->config, &session->sending),
        .name = given.items[0],
    };
    call->operands = (struct strings){.items = given.items + 1, .count = given.count - 1};
    return true;
}

int session_invocation_send(const struct session_invocation *session, struct buf *job)
{
    AUTO_RECEIVED_RESULT struct received_result result = {0};
    struct error err = {0};
    return session_client_call(&session->client, job, &result, &err) ? 0 : fail(&err);
}
