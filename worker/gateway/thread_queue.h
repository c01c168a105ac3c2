/* Carries letters from one thread to others, in order. Its users bound what they post. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "common/buf.h"

/* One allocation, which may be the start of a larger struct. */
struct mail {
    TAILQ_ENTRY(mail) link;
    unsigned kind;
    uint64_t tag;
    struct buf body;
};

struct mailbox {
    pthread_mutex_t mutex;
    TAILQ_HEAD(, mail) letters;
    int bell; /* Readable while there is a letter, and for good once the mailbox is closed. */
    _Atomic bool closed;
};

/* Takes the body over. */
struct mail *mail_create(unsigned kind, uint64_t tag, struct buf body);
void mail_free(struct mail *letter);

void mailbox_init(struct mailbox *mailbox);
/* Frees the letters that are left. */
void mailbox_destroy(struct mailbox *mailbox);
/* Tells the readers to end. */
void mailbox_close(struct mailbox *mailbox);

void mailbox_post(struct mailbox *mailbox, struct mail *letter);
/* Never waits. NULL if there is none. */
struct mail *mailbox_take(struct mailbox *mailbox);
/* Frees the first unread letter with this tag. Returns whether there was one. */
bool mailbox_withdraw(struct mailbox *mailbox, uint64_t tag);
