/* Declares the function that decodes each field of a job. Each accepts an absent value, unless its
 * field is required. decode.c has the table that orders them, and job_decode. */
#pragma once

#include "job/field_reader.h"
#include "job/job.h"

struct job_decoder {
    struct field_reader in;
    const struct config *config;
    const struct job_origin *origin;
    struct job *job;
};

typedef bool decode_field(const struct job_decoder *decoder, struct span value);

/* decode_identity.c: who asks for what. */
decode_field decode_id, decode_tenant, decode_context, decode_op, decode_session, decode_language,
    decode_version, decode_code, decode_deadline, decode_replay_of, decode_stream;
/* decode_program.c: what a program is given. */
decode_field decode_code_file, decode_compile_args, decode_stdin, decode_stdin_base64,
    decode_stdin_blob, decode_args, decode_output_order, decode_env, decode_input, decode_live;
decode_field decode_stdin_is_file, decode_merge_stderr, decode_stop_at_output_limit, decode_stack;
/* Whether each case's arguments fit beside the job's. */
MUST_CHECK bool check_args_of_cases(const struct field_reader *in, const struct job *job);
/* decode_cases.c: its cases, and how they are judged. */
decode_field decode_cases, decode_compare, decode_stop_on_failure;
/* decode_checker.c: a program that judges them. */
decode_field decode_checker;
/* decode_files.c: the files that go in and come back. */
decode_field decode_files, decode_outputs;
MUST_CHECK bool decode_file_list(const struct field_reader *in, struct span value,
                                 struct job_file **files, size_t *count);
/* Whether each case's files go together with the job's: by their paths, number and size. */
MUST_CHECK bool check_files_of_cases(const struct field_reader *in, const struct job *job);
/* Whether its code and files have paths of their own, and fit together. */
MUST_CHECK bool check_files_of_job(const struct field_reader *in, const struct job *job);
/* decode_tests.c: its unit tests. */
decode_field decode_tests;
/* decode_limits.c: what it may use. */
decode_field decode_limits, decode_compile_timeout;
/* decode_sandbox.c: what it runs in. */
decode_field decode_isolation, decode_image, decode_dependencies, decode_auto_dependencies,
    decode_policy, decode_network, decode_secrets, decode_volumes;
/* decode_session.c: the fields of a session's steps. */
decode_field decode_from, decode_interpreter, decode_home, decode_snapshot, decode_idle_timeout;
/* decode_process.c: those of the steps about its processes. */
decode_field decode_pid, decode_login, decode_kill_after, decode_reader, decode_attach;
decode_field decode_process, decode_command, decode_cwd, decode_pty, decode_eof, decode_wait,
    decode_signal;
/* decode_session_files.c: those of its file steps, and the `files` of any step. */
decode_field decode_percent_encoded, decode_session_files, decode_paths, decode_path, decode_to,
    decode_after, decode_depth, decode_recursive, decode_if_sha256, decode_offset, decode_length;
