#include "guest/init/archive_output.h"

#include "guest/init/archive_paths.h"

void archive_send(struct frame_stream *worker, struct archive_message message, struct span bytes)
{
    frame_stream_send(worker, FRAME_ARCHIVE, SPAN_OF_STRUCT(message), bytes);
}

void archive_send_note(struct frame_stream *worker, enum archive_op op, enum archive_root root,
                       const char *path)
{
    char whole[2 * PATH_MAX];
    text_format(whole, sizeof whole, "%s/%s", folder_path(archive_root_folder(root)), path);
    archive_send(worker, (struct archive_message){.op = op}, span_of(whole));
}
