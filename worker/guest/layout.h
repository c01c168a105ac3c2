/* The users and paths inside a container, on which the worker and init agree. */
#pragma once

/* 65534 is `nobody` in nearly every image, so programs that look their user up find one. */
enum { JOB_USER = 65534, BUILD_USER = 65533, SERVER_USER = 65532 };

#define GUEST_FOLDER "/.sandq"
#define TOOLS_FOLDER "/.sandq-tools"
/* Written last into a volume that sandq fills. */
#define COMPLETE_MARK ".sandq-complete"
#define WORK_FOLDER "/sandbox"
#define HOME_FOLDER "/home/sandbox"
/* Set in a session with a `home`, which is then mounted in place of WORK_FOLDER. */
#define WORK_FOLDER_VARIABLE "SANDQ_WORK_FOLDER"
/* Writable only for a job whose `outputs` name it, since operators mount their volumes there. */
#define MOUNT_FOLDER "/mnt"
/* Where `outputs` may name files, beside WORK_FOLDER. */
#define OUTPUT_FOLDERS "/tmp", HOME_FOLDER, MOUNT_FOLDER
#define BUILD_FOLDER "/build"
/* A file system of its own, so that a job that fills its disk can still report. */
#define REPORT_FOLDER "/run/sandq"
enum { REPORT_MB = 64 }; /* Its least size. */
#define INPUT_FILE REPORT_FOLDER "/input.json"
#define RESULT_FILE REPORT_FOLDER "/result.json"
#define EXCEPTION_FILE REPORT_FOLDER "/exception.json"
/* A runtime with a heap limit of its own makes this file when it reaches that limit. */
#define OUT_OF_MEMORY_MARK REPORT_FOLDER "/out-of-memory"
/* For a case, or a session's turn. */
#define STDIN_FILE REPORT_FOLDER "/stdin"
/* For a job's `tests`. docs/tests.md describes them. */
#define TEST_LIST_FILE REPORT_FOLDER "/tests.list"
#define TEST_KEY_FILE REPORT_FOLDER "/tests.key"
#define TEST_REPORT_FILE REPORT_FOLDER "/tests.report"
/* For a checker. */
#define CHECKER_INPUT_FILE REPORT_FOLDER "/input"
#define CHECKER_ANSWER_FILE REPORT_FOLDER "/answer"
#define FEEDBACK_FOLDER REPORT_FOLDER "/feedback"
#define FEEDBACK_FILE FEEDBACK_FOLDER "/judgemessage.txt"
/* For a turn. */
#define CODE_FILE REPORT_FOLDER "/turn.code"
#define VARIABLES_FILE REPORT_FOLDER "/turn.env"
#define VALUE_FILE REPORT_FOLDER "/value.txt"
#define DISPLAYS_FILE REPORT_FOLDER "/displays.json"
#define FACTS_FILE REPORT_FOLDER "/facts.json"

enum { PROXY_PORT = 3128 };
#define PROXY_URL "http://127.0.0.1:3128"
