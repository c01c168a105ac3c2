#include "commands/run_result.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "commands/command.h"
#include "common/json.h"
#include "job/path.h"

static void print_stream(struct span result, const char *name, const char *base64_name, FILE *out)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_BUF struct buf exact = {.max = result.len};
    struct span encoded = json_string(json_get(result, base64_name), &arena);
    struct span bytes = encoded.data && base64_decode(&exact, encoded)
                            ? buf_span(&exact)
                            : json_string(json_get(result, name), &arena);
    if (bytes.len)
        fwrite(bytes.data, 1, bytes.len, out);
    fflush(out);
}

void run_result_print(struct span result)
{
    AUTO_ARENA struct arena arena = {0};
    print_stream(result, "stdout", "stdout_base64", stdout);
    print_stream(result, "stderr", "stderr_base64", stderr);
    for (struct json_members cut = {.rest = json_get(result, "truncated")}; json_next(&cut);)
        if (span_is(cut.value, "\"stdout\"") || span_is(cut.value, "\"stderr\""))
            print_note("the middle of %s was cut; limits.output_bytes sets how much is kept",
                       json_string(cut.value, &arena).data);
    const char *message = json_string(json_get(json_get(result, "error"), "message"), &arena).data;
    if (message)
        print_note("%s: %s", json_string(json_get(result, "status"), &arena).data ?: "", message);
}

static bool write_with_folders(char *path, struct span content)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        bool made = mkdir(path, 0777) == 0 || errno == EEXIST;
        *slash = '/';
        if (!made)
            return false;
    }
    AUTO_FD int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
    return fd >= 0 && fd_write_all(fd, content);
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
    return (text_format(path, sizeof path, "%s/%s", folder, name) &&
            write_with_folders(path, buf_span(&content))) ||
           error_set(err, ERR_SYSTEM, "cannot write %s: %m", path);
}

bool run_result_save(struct span result, const char *folder, struct error *err)
{
    for (struct json_members file = {.rest = json_get(result, "files")}; json_next(&file);)
        if (!save_file(file.value, folder, err))
            return false;
    return true;
}

int run_result_exit_code(struct span result)
{
    struct span code = json_get(result, "exit_code");
    return json_type_of(code) == JSON_NUMBER ? (int)json_number(code) : EXIT_NOT_RUN;
}
