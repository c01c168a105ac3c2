#include "commands/run_save_files.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "commands/command.h"
#include "common/atomic_file.h"
#include "common/json.h"
#include "job/path.h"

static bool write_with_folders(char *path, struct span content)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        bool made = mkdir(path, 0777) == 0 || errno == EEXIST;
        *slash = '/';
        if (!made)
            return false;
    }
    AUTO_ATOMIC_FILE struct atomic_file file = {.fd = -1};
    return atomic_file_begin(&file, path) && fd_write_all(file.fd, content) &&
           atomic_file_commit(&file);
}

static bool save_file(struct span file, const char *folder, struct error *err)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf content = {.max = file.len};
    /* The name comes from untrusted code. */
    const char *name =
        path_inside_sandbox(json_string(json_get(file, "path"), &arena).data ?: "", &arena, err);
    struct span encoded = json_string(json_get(file, "content_base64"), &arena);
    char path[PATH_MAX];
    if (!name)
        return false;
    if (!encoded.data || !base64_decode(&content, encoded)) {
        print_note("%s was too large to come back", name);
        return true;
    }
    if (!text_format(path, sizeof path, "%s/%s", folder, name))
        return error_set(err, ERR_SYSTEM, "cannot write %.200s: its path is too long", name);
    return write_with_folders(path, buf_span(&content)) ||
           error_set(err, ERR_SYSTEM, "cannot write %s: %m", path);
}

bool save_files(struct span result, const char *folder)
{
    bool all = true;
    for (struct json_members file = {.rest = json_get(result, "files")}; json_next(&file);) {
        struct error err = {0};
        if (!save_file(file.value, folder, &err)) {
            print_note("%s", err.message);
            all = false;
        }
    }
    for (struct json_members cut = {.rest = json_get(result, "truncated")}; json_next(&cut);) {
        if (span_is(cut.value, "\"files\""))
            print_note("not all of the files came back; have it make fewer or smaller ones");
        if (span_is(cut.value, "\"figures\""))
            print_note("not all of the figures came back; have it save them with savefig");
    }
    return all;
}
