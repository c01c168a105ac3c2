/* What the readers of a job's fields share. Each reader passes an absent value, unless its field
 * is required. job.c has the table that orders them. */
#pragma once

#include "job/fields.h"
#include "job/job.h"

struct decoder {
    struct field_reader in;
    const struct config *config;
    const struct origin *origin;
    struct job *job;
};

typedef bool decode_field(const struct decoder *d, struct span value);

/* read_heading.c: who asks for what. */
decode_field read_id, read_tenant, read_context, read_op, read_session, read_language, read_code,
    read_deadline, read_replay_of, read_stream;
/* read_program.c: what a program is given. */
decode_field read_stdin, read_stdin_base64, read_args, read_env, read_input, read_outputs,
    read_limits, read_files, read_cases, read_stop_on_failure, read_code_file, read_compile_timeout;
/* read_surroundings.c: what it runs in. */
decode_field read_isolation, read_image, read_dependencies, read_auto_dependencies, read_policy,
    read_network, read_secrets, read_volumes;
/* read_session.c: the fields of sessions' operations. */
decode_field read_idle_timeout, read_paths, read_path, read_offset, read_length;
