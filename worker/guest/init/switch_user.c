#include "guest/init/switch_user.h"

#include <grp.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <unistd.h>

void switch_user_for_files(uid_t user)
{
    setfsgid(user);
    setfsuid(user);
    /* These calls report no failure, but an invalid user reads back the current one. */
    if ((uid_t)setfsuid((uid_t)-1) == user)
        return;
    /* gVisor lacks them. There the effective user has to change, by way of root. */
    if (seteuid(0) != 0 || setegid(user) != 0 || seteuid(user) != 0)
        abort();
}

void switch_user_temporarily(uid_t user)
{
    if (setresuid(user, user, 0) != 0)
        abort();
}

void switch_user_permanently(uid_t user)
{
    if (setgroups(0, NULL) != 0 || setresgid(user, user, user) != 0 ||
        setresuid(user, user, user) != 0)
        abort();
}
