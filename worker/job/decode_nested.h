/* Decoders for the nested parts of a job. Each passes an absent value. */
#pragma once

#include "job/fields.h"
#include "job/job.h"

MUST_CHECK bool decode_limits(const struct field_reader *in, struct span value,
                              const struct limits *ceilings, struct limits *limits);
MUST_CHECK bool decode_env(const struct field_reader *in, struct span value, struct strings *env);
MUST_CHECK bool decode_outputs(const struct field_reader *in, struct span value,
                               struct strings *outputs);
MUST_CHECK bool decode_cases(const struct field_reader *in, struct span value, struct job *job);
/* Needs the job's language, code and limits, to check that all its files fit together. */
MUST_CHECK bool decode_files(const struct field_reader *in, struct span value, struct job *job);
