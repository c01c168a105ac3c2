#include "commands/session_invocation.h"

#include "commands/run_output.h"
#include "common/json.h"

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

int session_invocation_list(int argc, char **argv, const struct listing_command *listing)
{
    AUTO_SESSION_INVOCATION struct session_invocation session = {0};
    bool json = false;
    const struct flag flags[] = {
        {"json", 0, NULL, "print a line of JSON for each", .on = &json},
        SENDER_FLAGS(session.sending),
        {0},
    };
    struct session_syntax syntax = {.help = listing->help, .flags = flags};
    if (!session_invocation_begin(&session, argc, argv, &syntax, -1))
        return session.call.exit_code;
    AUTO_BUF struct buf job = session_client_begin(&session.client, listing->op, NULL);
    AUTO_RECEIVED_RESULT struct received_result result = {0};
    struct error err = {0};
    if (!session_client_call(&session.client, &job, &result, &err))
        return fail(&err);
    struct span entries = json_get(result.view.json, listing->field);
    for (struct json_members it = {.rest = entries}; json && json_next(&it);)
        print_json_line(it.value);
    if (!json)
        listing->print(entries);
    return end_output(0);
}
