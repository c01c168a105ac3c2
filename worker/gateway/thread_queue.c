#include "gateway/thread_queue.h"

#include <stdlib.h>

#include "common/thread.h"

struct mail *mail_create(unsigned kind, uint64_t tag, struct buf body)
{
    struct mail *letter = must_alloc(sizeof *letter);
    *letter = (struct mail){.kind = kind, .tag = tag, .body = body};
    return letter;
}

void mail_free(struct mail *letter)
{
    buf_free(&letter->body);
    free(letter);
}

void mailbox_init(struct mailbox *mailbox)
{
    *mailbox = (struct mailbox){PTHREAD_MUTEX_INITIALIZER, .bell = bell_create()};
    TAILQ_INIT(&mailbox->letters);
}

void mailbox_destroy(struct mailbox *mailbox)
{
    for (struct mail *letter; (letter = mailbox_take(mailbox));)
        mail_free(letter);
    fd_release(&mailbox->bell);
}

void mailbox_close(struct mailbox *mailbox)
{
    HOLD(&mailbox->mutex);
    mailbox->closed = true;
    bell_ring(mailbox->bell);
}

void mailbox_post(struct mailbox *mailbox, struct mail *letter)
{
    HOLD(&mailbox->mutex);
    if (TAILQ_EMPTY(&mailbox->letters))
        bell_ring(mailbox->bell);
    TAILQ_INSERT_TAIL(&mailbox->letters, letter, link);
}

static void remove_letter(struct mailbox *mailbox, struct mail *letter)
{
    TAILQ_REMOVE(&mailbox->letters, letter, link);
    if (TAILQ_EMPTY(&mailbox->letters) && !mailbox->closed)
        bell_clear(mailbox->bell);
}

struct mail *mailbox_take(struct mailbox *mailbox)
{
    HOLD(&mailbox->mutex);
    struct mail *letter = TAILQ_FIRST(&mailbox->letters);
    if (letter)
        remove_letter(mailbox, letter);
    return letter;
}

bool mailbox_withdraw(struct mailbox *mailbox, uint64_t tag)
{
    HOLD(&mailbox->mutex);
    struct mail *letter = NULL;
    TAILQ_FOREACH (letter, &mailbox->letters, link) {
        if (letter->tag == tag) {
            remove_letter(mailbox, letter);
            mail_free(letter);
            return true;
        }
    }
    return false;
}
