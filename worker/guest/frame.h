/* The frames that the worker and init send each other over a container's attach stream.
 *
 * A frame is a 32-bit length, a type byte and that many bytes. Both ends come from one build, so
 * numbers and structs travel as they lie in memory.
 *
 *   worker: SETUP         (FILE DATA*)* RUN                                       ...
 *   init:         READY            (STDOUT|STDERR|PROGRESS)* (FILE DATA*)* EXIT   READY
 *
 * init resets the container between EXIT and READY. After a compiler or an inspector has
 * succeeded, and in a session, it does neither and awaits the next RUN. Tunnel frames pass both
 * ways during a run. In a session, init also sends USAGE: between runs, when asked, and before the
 * EXIT of a run that takes the memory limit. init may send FAILED at any time, and then exits.
 *
 * A run's stdin may be streamed: the worker sends STDIN while it runs, and init answers with ACK.
 * Two such runs can be each other's peers. The worker then passes on one's STDOUT as the other's
 * STDIN, and its ACK and IDLE as they are.
 *
 * A session has several such exchanges at once, which are its calls. In each direction, a frame
 * belongs to the call that SELECT_CALL last named. Turns and USAGE are in MAIN_CALL, and the others
 * are side calls. Its tunnel frames belong to no call, and also pass between runs. */
#pragma once

#include "common/buf.h"
#include "common/error.h"

enum frame_type {
    FRAME_SETUP = 1,    /* struct setup_request, then fields. */
    FRAME_RUN,          /* struct run_request, then fields. */
    FRAME_KILL,         /* Ends the run now. Ignored if it has ended. */
    FRAME_FORGET_BUILD, /* Empties BUILD_FOLDER, which the reset leaves for further runs. */
    FRAME_FILE,         /* struct file_header, then the path. */
    FRAME_DATA,         /* The next piece of the latest file. */
    FRAME_READY,        /* struct ready_report. */
    FRAME_STDOUT,
    FRAME_STDERR,
    FRAME_PROGRESS,    /* struct run_progress. */
    FRAME_EXIT,        /* struct run_report. */
    FRAME_ABANDON,     /* No run follows for the staged files. */
    FRAME_TUNNEL_OPEN, /* These start with a struct tunnel_header. */
    FRAME_TUNNEL_DATA,
    FRAME_TUNNEL_ACK, /* That many bytes have left the window. */
    FRAME_TUNNEL_END, /* No more data comes this way. */
    FRAME_TUNNEL_CLOSE,
    FRAME_RESIZE, /* As SETUP, between jobs, once the engine has set new limits. READY follows. */
    FRAME_FETCH_BUILD,  /* A uint64_t: the most to send, in bytes of frames. */
    FRAME_BUILD_PIECE,  /* From init in answer, and to init in place of a compiler's run. */
    FRAME_BUILD_END,    /* struct build_report. */
    FRAME_USAGE,        /* struct session_usage. From the worker it is empty, and asks for one. */
    FRAME_ALLOW_MEMORY, /* A uint64_t: the MB that a session may hold until its next turn. */
    FRAME_STDIN,        /* The next piece of a streamed stdin. An empty one ends it. */
    FRAME_ACK,          /* A uint64_t: how much of a stream its reader has taken, in all. */
    FRAME_IDLE,         /* struct idle_report. */
    FRAME_SIGNAL,       /* A uint64_t: its number. All of the job's processes get it. */
    FRAME_SELECT_CALL,  /* A uint32_t. */
    FRAME_END_CALL,     /* The worker wants nothing more of it. */
    FRAME_INSTALL,      /* See guest/install_protocol.h. */
    FRAME_PROCESS,      /* See process_frames.h. */
    FRAME_ARCHIVE,      /* See archive.h. */
    FRAME_SAVE,         /* save_frames.h has these two. */
    FRAME_KERNELS,
    FRAME_FAILED, /* A uint32_t enum error_code, then the message. */
};

enum { MAIN_CALL = 0, MAX_CALLS = 64 };

#define FRAME_HEADER_SIZE ((size_t)5)
#define FRAME_MAX_PAYLOAD MIB
#define FRAME_CHUNK (64 * KIB)

/* A field is one of these letters, text and a NUL. Launchers read the same form. */
enum field_tag {
    FIELD_ARGUMENT = 'A',
    FIELD_VARIABLE = 'E', /* NAME=value */
    FIELD_OPTION = 'O',   /* For the launcher. */
    FIELD_FOLDER = 'D',   /* Where a session's process or kernel starts. */
    FIELD_OUTPUT = 'G',   /* A glob for files to send back. */
    FIELD_UNWANTED = 'X', /* A glob for files not to send back, all the same. */
    FIELD_WRITABLE = 'W', /* Where a writable volume is mounted. */
    FIELD_KEPT = 'K',     /* Where a job may write, and the reset leaves what it wrote. */
    FIELD_EMPTIED = 'T',  /* MOUNT_FOLDER, if it is a folder that the reset empties. */
    FIELD_FILLED = 'M',   /* Where a volume of packages is. */
};

enum launch_mode { LAUNCH_SPARE, LAUNCH_FORK, LAUNCH_NONE };

struct setup_request {
    uint64_t mode, proxied, session;
    uint64_t stack_bytes;
    double cpus;
};

struct ready_report {
    uint64_t host_cpus;
    uint64_t held_bytes; /* Of memory that the kernel cannot just drop. 0 if it does not say. */
};

enum run_kind {
    RUN_LAUNCHER,      /* In the spare process. */
    RUN_COLD_LAUNCHER, /* In a launcher started with the job's environment. */
    RUN_PLAIN,         /* The arguments are the command. */
    RUN_COMPILER,      /* As plain, but as the user who may write to BUILD_FOLDER. */
    RUN_INSTALLER,     /* The same user, with stdin. */
    RUN_INSPECTOR,     /* The spare reports facts, and waits on. */
    /* In a session: */
    RUN_TURN, /* The arguments start the kernel, if it is not running. */
    RUN_STOP_KERNEL,
    RUN_WRITES, /* Asks how the files that were just sent fared. Also in a side call. */
    /* In a side call: */
    RUN_READ, /* The arguments are the paths. */
    RUN_LIST,
    RUN_STAT,
    RUN_MAKE_FOLDER,
    RUN_REMOVE,
    RUN_MOVE,
    RUN_FIND_PROGRAM, /* It is refused if the image lacks the first argument. */
};

/* The exit code of a refused turn, if one of these kept its kernel from starting. */
enum { EXIT_NO_FOLDER = 126, EXIT_NO_PROGRAM = 127 };

struct kernel_request {
    uint64_t id;
    uint64_t can_save; /* If not, its state counts as lost in a save. */
};

/* Whether the job's files stay after a run of this kind that succeeds. */
static inline bool run_keeps_files(uint64_t kind)
{
    return kind == RUN_COMPILER || kind == RUN_INSPECTOR;
}

/* After a turn or a write, a session may hold this much more than it does then. */
enum { SESSION_MARGIN_MB = 32 };
/* Less CPU time than this between turns is an interpreter's own upkeep. */
enum { SESSION_QUIET_CPU_US = 50000 };

struct session_usage {
    uint64_t cpu_us; /* Of all its processes but init, since it started. */
    uint64_t held_mb;
    uint64_t stopped; /* It holds more than it may, so its processes await FRAME_ALLOW_MEMORY. */
    /* The latest change to its files that init has found between steps: when, by the container's
     * clock, and how long ago. */
    uint64_t files_changed_ns, files_changed_ago_ms;
};

/* A sender reads or sends no more while this much is not acknowledged. With a chunk on top, it is
 * less than the engine's pipes hold, so that no write blocks for long. */
#define STREAM_WINDOW_BYTES (32 * KIB)
/* Says that the reader has gone. */
#define ALL_ACKNOWLEDGED UINT64_MAX

enum peer_role { PEER_NONE, PEER_IS_CHECKER, PEER_IS_PROGRAM };

struct stream_count {
    uint64_t bytes, acknowledged;
};

/* Sent when a run that has a peer becomes idle, and when it no longer is. */
struct idle_report {
    uint64_t is_idle, stdout_closed;
    struct stream_count in, out;
};

struct run_request {
    uint64_t kind;
    uint64_t timeout_ms;       /* Not counting waits for a CPU... */
    uint64_t wall_ms;          /* ...and counting them. */
    uint64_t install_wait_ms;  /* So much waiting for packages is not counted either. */
    uint64_t cpu_ms;           /* 0 for no limit. */
    uint64_t max_stdout_bytes; /* The run is stopped past this, unless it is 0. */
    uint64_t forward_bytes[2]; /* Of each stream, send this much as it comes... */
    uint64_t tail_bytes;       /* ...and of the rest only this much, from the end. */
    uint64_t file_bytes;       /* The most to send of the outputs in all, and of `data`. */
    uint64_t large_file_bytes; /* Outputs past that are sent as `large`, up to this much each... */
    uint64_t large_bytes;      /* ...and this much in all. */
    uint64_t offset, length;   /* For RUN_READ. */
    uint64_t depth;            /* How many levels RUN_LIST and RUN_REMOVE reach. */
    uint64_t only_in_work;     /* No move may end outside WORK_FOLDER, nor a kernel start there. */
    uint64_t streams_stdin;
    uint64_t orders_writes; /* Its two streams are sent in the order in which it wrote them. */
    uint64_t peer;          /* enum peer_role */
    uint64_t has_feedback;  /* It gets FEEDBACK_FOLDER, and FEEDBACK_FILE comes as FILE_VALUE. */
    struct kernel_request kernel;
};

enum run_flag {
    RUN_TIMED_OUT = 1,
    RUN_KILLED = 2,
    RUN_OUT_OF_MEMORY = 4,
    RUN_FILES_CUT = 8,
    RUN_STATE_LOST = 16,
    RUN_NOT_COMPILED = 32,
    RUN_REFUSED = 64,  /* Nothing ran, and stderr says why. */
    RUN_STARVED = 128, /* It timed out only by `wall_ms`. */
    RUN_FIGURES_CUT = 256,
    RUN_WROTE_TOO_MUCH = 512,
    RUN_OUT_OF_CPU_TIME = 1024, /* Also if it ended by itself before it could be stopped. */
};

/* Sent when the demand changes, and after each further second of waiting. */
struct run_progress {
    uint64_t demand;  /* In hundredths of a CPU. */
    uint64_t wait_us; /* How long others have kept it from a CPU, or from its packages. */
};

struct run_report {
    uint64_t wait_status, flags, wall_us, wait_us, cpu_us, memory_peak_kb;
    uint64_t stream_bytes[2]; /* All that was written to stdout and stderr, sent or not. */
};

struct build_report {
    uint64_t is_whole;     /* The pieces make up all of BUILD_FOLDER. */
    uint64_t memory_bytes; /* What that folder takes. */
};

enum file_kind {
    FILE_PLAIN,
    FILE_EXECUTABLE,
    FILE_STDIN,
    FILE_CASE_STDIN, /* The program gets this one as a regular file. */
    FILE_INPUT,
    FILE_FOR_CHECKER, /* Its path lies in REPORT_FOLDER. */
    FILE_RESULT,
    FILE_EXCEPTION,
    FILE_VALUE,
    FILE_FACTS,
    FILE_TURN_CODE,
    FILE_TURN_VARIABLES,
    FILE_TEST_LIST,
    FILE_TEST_KEY,
    FILE_TEST_REPORT,
    FILE_LISTED_FILE,
    FILE_LISTED_FOLDER,
    FILE_LISTED_LINK,
    FILE_LISTED_OTHER,
    FILE_DELETED,
    FILE_DISPLAYS,
};

/* To init: an empty DATA ends the file. */
#define FILE_SIZE_UNKNOWN UINT64_MAX

struct file_header {
    uint64_t kind, size;
    uint64_t omitted;        /* No DATA follows. */
    uint64_t large;          /* From init: it does not count against `file_bytes`. */
    uint64_t placed, offset; /* To init: write it there, and keep the rest of the file. */
    uint64_t is_test;        /* To init: keep the job from changing or moving it. */
    uint64_t rest;           /* From init: the file's bytes outside this piece. */
    /* To a session's init, where the FILE_LISTED kinds make a folder or a link. */
    uint64_t has_mode, replaces, only_in_work;
    uint64_t mode; /* Also in a listing, as are the rest. */
    uint64_t modified_ms;
    uint64_t target_kind;   /* Of what a link leads to, or 0 if a step cannot reach that. */
    uint64_t is_incomplete; /* The folder has entries that cannot be listed. */
};

enum {
    MAX_OUTPUT_FILES = 10000,
    MAX_FILE_PATH = 1024,
    MAX_STEP_PATH = 1000, /* Of one that a job or a step gives. */
    MAX_EXCEPTION_BYTES = 16 * 1024 * 1024,
    MAX_VALUE_BYTES = 64 * 1024,
    MAX_DISPLAYS_BYTES = 16 * 1024 * 1024,
    MAX_TEST_REPORT_BYTES = 32 * 1024 * 1024,
    MAX_FACTS_BYTES = 4 * 1024 * 1024,
};

struct frame {
    enum frame_type type;
    struct span payload;
};

/* The payload is `head` and then `rest`. */
void frame_add(struct buf *out, enum frame_type type, struct span head, struct span rest);
#define SPAN_OF_STRUCT(value) ((struct span){(const char *)&(value), sizeof(value)})

enum frame_scan { FRAME_WHOLE, FRAME_PARTIAL, FRAME_MALFORMED };
/* Takes the first frame off `bytes`, if it is all there. */
enum frame_scan frame_take(struct span *bytes, struct frame *frame);
/* Takes a struct off the front of the payload. */
MUST_CHECK bool frame_take_struct(struct frame *frame, void *out, size_t size);

/* After a link's file_header come its path, a NUL and its target. Returns the path, and leaves
 * `target` alone if there is none. */
struct span frame_split_link(struct span text, struct span *target);

void frame_field_add(struct buf *fields, enum field_tag tag, const char *text);
void frame_field_add_all(struct buf *fields, enum field_tag tag, struct strings texts);
/* Takes fields off the front up to the next with that tag, and returns its text or NULL. */
const char *frame_field_next(struct span *fields, enum field_tag tag);
