#include "job/process_step.h"

#include "common/json_write.h"

void process_answer_put(struct buf *out, const struct process_answer *answer)
{
    if (answer->list.len)
        json_put_raw(out, "processes", buf_span(&answer->list));
    if (!answer->pid)
        return;
    if (answer->name)
        json_put_text(out, "process", answer->name);
    json_put_int(out, "pid", answer->pid);
    json_put_bool(out, "running", answer->running);
    if (answer->out_of_memory)
        json_put_bool(out, "out_of_memory", true);
    if (answer->has_terminal)
        json_put_bool(out, "pty", true);
    if (answer->timed_out)
        json_put_bool(out, "timed_out", true);
    if (answer->output_open)
        json_put_bool(out, "output_open", true);
    if (!answer->lost_bytes[STREAM_STDOUT] && !answer->lost_bytes[STREAM_STDERR])
        return;
    json_open_object(out, "lost_bytes");
    json_put_int(out, "stdout", (int64_t)answer->lost_bytes[STREAM_STDOUT]);
    json_put_int(out, "stderr", (int64_t)answer->lost_bytes[STREAM_STDERR]);
    json_close_object(out);
}
