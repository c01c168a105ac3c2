#include "mcp/turn_record.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/cache_folder.h"
#include "common/log.h"

int turn_record_open(const struct config *config, const char *tenant, const char *session)
{
    char folder[PATH_MAX];
    char path[PATH_MAX];
    char name[SHA256_HEX_SIZE];
    struct sha256 *hash = sha256_begin();
    sha256_add_piece(hash, span_of(config->queue.prefix));
    sha256_add_piece(hash, span_of(tenant ?: ""));
    sha256_add_piece(hash, span_of(session));
    sha256_end_hex(hash, name);
    if (!cache_folder_find("mcp", folder) || !text_format(path, sizeof path, "%s/%s", folder, name))
        return -1;
    make_folders(folder);
    int record = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (record < 0 || flock(record, LOCK_EX | LOCK_NB) == 0)
        return record;
    close(record);
    return -1;
}

bool turn_record_read(int record, char id[UUID_SIZE])
{
    return record >= 0 && pread(record, id, UUID_SIZE, 0) == UUID_SIZE &&
           strnlen(id, UUID_SIZE) == UUID_SIZE - 1;
}

void turn_record_write(int record, const char *id)
{
    if (record >= 0 && pwrite(record, id, strlen(id) + 1, 0) < 0)
        log_warn("cannot note which turn runs: %m");
}
