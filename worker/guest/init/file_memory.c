#include "guest/init/file_memory.h"

#include <errno.h>

#include "guest/cgroup.h"

#define SPARE_BYTES (4 * MIB)
#define READ_EVERY_BYTES MIB

bool file_memory_has_room(uint64_t bytes)
{
    static uint64_t unchecked_bytes = READ_EVERY_BYTES;
    unchecked_bytes += bytes;
    if (unchecked_bytes < READ_EVERY_BYTES)
        return true;
    if (!cgroup_has_room(CGROUP_ROOT, bytes + READ_EVERY_BYTES + SPARE_BYTES)) {
        errno = ENOMEM;
        return false;
    }
    unchecked_bytes = 0;
    return true;
}
