/* The `write` and `flush` of Python's sys.stdout and its buffer, in launcher.so.
 *
 * Each finished line goes to the pipe at once. That costs several times what printing does, so a
 * program that prints many lines goes over to a buffer that it shares with init. The GIL guards
 * all state here. The library is linked against nothing, and so loads beside any libc. */
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "guest/python/python_api.h"
#include "guest/stdout_buffer.h"

enum { LINES_BEFORE_BUFFERING = 1000, HOLDER_POLL_US = 100, SHORT_TEXT_BYTES = 8192 };

static PyObject *plain_write_text, *plain_write, *plain_flush, *plain_os_write, *plain_os_dup2;
static struct stdout_buffer *shared;
static bool buffering, text_passes_unchanged;
/* The start of a line, until it is buffering. */
static struct {
    char bytes[SHORT_TEXT_BYTES];
    size_t len;
} unfinished;
static unsigned lines;
static pid_t main_pid;
static ino_t init_pipe;
static key_t buffer_key = STDOUT_BUFFER_KEY;

/* Older versions of glibc export no fstat. */
static ino_t inode_of_stdout(void)
{
    struct stat status = {0};
    syscall(SYS_fstat, STDOUT_FILENO, &status);
    return status.st_ino;
}

/* Keeps the GIL, which is safe because init always reads. On failure errno says why. */
static bool empty_buffer(void)
{
    if (!buffering || shared->filled == 0)
        return true;
    while (!stdout_buffer_try_hold(shared, HELD_BY_PROGRAM))
        usleep(HOLDER_POLL_US);
    bool ok = true;
    while (ok && shared->taken < shared->filled) {
        ssize_t wrote =
            write(STDOUT_FILENO, shared->bytes + shared->taken, shared->filled - shared->taken);
        if (wrote > 0) {
            shared->taken += (uint32_t)wrote;
            shared->piped += (uint64_t)wrote;
        }
        ok = wrote > 0 || errno == EINTR || errno == EAGAIN;
    }
    shared->filled = 0;
    shared->taken = 0;
    shared->holder = HELD_BY_NOBODY;
    return ok;
}

static void stop_buffering(void)
{
    empty_buffer();
    buffering = false;
    lines = 0;
}

/* What another process prints must follow what this one has printed. */
static int stop_before_new_process(const char *event, PyObject *arguments, void *unused)
{
    static const char *const events[] = {"os.fork",   "os.forkpty",     "os.exec",
                                         "os.system", "os.posix_spawn", "subprocess.Popen"};
    (void)arguments;
    (void)unused;
    for (size_t i = 0; buffering && i < sizeof events / sizeof *events; i++)
        if (*event == *events[i] && strcmp(event, events[i]) == 0)
            stop_buffering();
    return 0;
}

static bool share_buffer(void)
{
    int id = shmget(buffer_key, sizeof *shared, IPC_CREAT | 0666);
    void *memory = shmat(id, NULL, 0);
    if ((intptr_t)memory == -1)
        return false;
    /* Only now, since any hook slows every audited call down. */
    PySys_AddAuditHook(stop_before_new_process, NULL);
    shared = memory;
    /* A session's earlier interpreter may have died with it. */
    shared->filled = 0;
    shared->taken = 0;
    shared->holder = HELD_BY_NOBODY;
    return true;
}

static void count_line(void)
{
    /* Another thread may have begun a line meanwhile. */
    if (buffering || ++lines < LINES_BEFORE_BUFFERING || unfinished.len)
        return;
    lines = 0;
    if (getpid() != main_pid || inode_of_stdout() != init_pipe)
        return;
    if (shared)
        buffering = true;
    else
        buffering = share_buffer();
}

/* Takes over the result of a call, and says whether it succeeded. */
static bool succeeded(PyObject *result)
{
    Py_DecRef(result);
    return result;
}

/* In one call, since others may print while Python's own methods wait. */
static bool write_unfinished_and(const char *bytes, size_t len)
{
    PyObject *whole = PyBytes_FromStringAndSize(NULL, (ssize_t)(unfinished.len + len));
    if (!whole)
        return false;
    memcpy(PyBytes_AsString(whole), unfinished.bytes, unfinished.len);
    memcpy(PyBytes_AsString(whole) + unfinished.len, bytes, len);
    unfinished.len = 0;
    bool ok = succeeded(PyObject_CallFunctionObjArgs(plain_write, whole, NULL));
    Py_DecRef(whole);
    return ok && succeeded(PyObject_CallFunctionObjArgs(plain_flush, NULL));
}

static bool write_by_lines(PyObject *data, const char *bytes, size_t len)
{
    if (len <= sizeof unfinished.bytes - unfinished.len && !memchr(bytes, '\n', len) &&
        !memchr(bytes, '\r', len)) {
        memcpy(unfinished.bytes + unfinished.len, bytes, len);
        unfinished.len += len;
        return true;
    }
    /* A copy of a large text could cost the job its memory limit. */
    if (len > sizeof unfinished.bytes)
        return write_unfinished_and("", 0) &&
               succeeded(PyObject_CallFunctionObjArgs(plain_write, data, NULL)) &&
               write_unfinished_and("", 0);
    if (!write_unfinished_and(bytes, len))
        return false;
    count_line();
    return true;
}

static bool write_to_buffer(const char *bytes, size_t len)
{
    while (len) {
        if (len > STDOUT_BUFFER_BYTES - shared->filled && !empty_buffer())
            return PyErr_SetFromErrno(PyExc_OSError);
        uint32_t filled = shared->filled;
        uint32_t count = len < STDOUT_BUFFER_BYTES ? (uint32_t)len : STDOUT_BUFFER_BYTES;
        memcpy(shared->bytes + filled, bytes, count);
        atomic_store_explicit(&shared->filled, filled + count, memory_order_release);
        bytes += count;
        len -= count;
    }
    return true;
}

static PyObject *write_method(PyObject *self, PyObject *data)
{
    (void)self;
    Py_buffer view;
    if (PyObject_GetBuffer(data, &view, PyBUF_SIMPLE) != 0)
        return NULL;
    size_t len = (size_t)view.len;
    bool ok = buffering ? write_to_buffer(view.buf, len) : write_by_lines(data, view.buf, len);
    PyBuffer_Release(&view);
    return ok ? PyLong_FromSize_t(len) : NULL;
}

static PyObject *flush_method(PyObject *self, PyObject *nothing)
{
    (void)self;
    (void)nothing;
    /* sys.stdout flushes before it is reconfigured, detached or closed. */
    text_passes_unchanged = false;
    if (!empty_buffer())
        return PyErr_SetFromErrno(PyExc_OSError);
    if (unfinished.len && !write_unfinished_and("", 0))
        return NULL;
    return PyObject_CallFunctionObjArgs(plain_flush, NULL);
}

/* NULL for anything but a short string of ASCII. */
static const char *short_ascii(PyObject *text, size_t *len)
{
    ssize_t characters = PyUnicode_GetLength(text);
    ssize_t size = 0;
    const char *bytes = characters >= 0 && characters <= SHORT_TEXT_BYTES
                            ? PyUnicode_AsUTF8AndSize(text, &size)
                            : NULL;
    if (!bytes)
        PyErr_Clear();
    *len = (size_t)size;
    return size == characters ? bytes : NULL;
}

/* sys.stdout's own `write` is left out once it has been seen to change nothing. */
static PyObject *write_text_method(PyObject *self, PyObject *text)
{
    (void)self;
    size_t len = 0;
    const char *ascii = buffering ? short_ascii(text, &len) : NULL;
    if (ascii && text_passes_unchanged)
        return write_to_buffer(ascii, len) ? PyLong_FromSize_t(len) : NULL;
    size_t before = ascii ? shared->filled : 0;
    PyObject *count = PyObject_CallFunctionObjArgs(plain_write_text, text, NULL);
    text_passes_unchanged = count && ascii && memchr(ascii, '\n', len) &&
                            shared->filled == before + len &&
                            memcmp(shared->bytes + before, ascii, len) == 0;
    return count;
}

static PyObject *os_write(PyObject *self, PyObject *arguments)
{
    (void)self;
    empty_buffer();
    return PyObject_Call(plain_os_write, arguments, NULL);
}

/* init must not take lines that are meant for another file. */
static PyObject *os_dup2(PyObject *self, PyObject *arguments, PyObject *keywords)
{
    (void)self;
    stop_buffering();
    return PyObject_Call(plain_os_dup2, arguments, keywords);
}

/* Destructors may print after Python's last flush. It would then flush by destroying the stream,
 * which the methods here keep alive. */
static void flush_at_exit(void)
{
    empty_buffer();
    for (size_t done = 0; done < unfinished.len;) {
        ssize_t wrote = write(STDOUT_FILENO, unfinished.bytes + done, unfinished.len - done);
        if (wrote <= 0)
            break;
        done += (size_t)wrote;
    }
}

/* Returns what it has replaced. */
static PyObject *replace(PyObject *owner, PyMethodDef *method, PyObject *module_name)
{
    PyObject *plain = PyObject_GetAttrString(owner, method->ml_name);
    PyObject_SetAttrString(owner, method->ml_name, PyCFunction_NewEx(method, owner, module_name));
    return plain;
}

void sandq_install(PyObject *text_stream, PyObject *stdout_buffer, PyObject *posix);
void sandq_install(PyObject *text_stream, PyObject *stdout_buffer, PyObject *posix)
{
    static PyMethodDef methods[] = {
        {.ml_name = "write", .ml_meth = write_method, .ml_flags = METH_O},
        {.ml_name = "flush", .ml_meth = flush_method, .ml_flags = METH_NOARGS},
        {.ml_name = "write", .ml_meth = os_write, .ml_flags = METH_VARARGS},
        {.ml_name = "dup2", .ml_meth = os_dup2, .ml_flags = METH_VARARGS | METH_KEYWORDS},
        {.ml_name = "write", .ml_meth = write_text_method, .ml_flags = METH_O},
    };
    PyObject *posix_name = PyObject_GetAttrString(posix, "__name__");
    plain_write = replace(stdout_buffer, &methods[0], NULL);
    plain_flush = replace(stdout_buffer, &methods[1], NULL);
    plain_os_write = replace(posix, &methods[2], posix_name);
    plain_os_dup2 = replace(posix, &methods[3], posix_name);
    plain_write_text = replace(text_stream, &methods[4], NULL);
    Py_AtExit(flush_at_exit);
}

/* Called in the job's own process, while its stdout is init's pipe. */
void sandq_begin(void);
void sandq_begin(void)
{
    main_pid = getpid();
    init_pipe = inode_of_stdout();
    /* By hand, since strtol needs a newer glibc than some images have. */
    key_t place = 0;
    for (const char *digit = getenv(KERNEL_PLACE_VARIABLE); digit && *digit; digit++)
        place = (place * 10 + *digit - '0') & 0xFF;
    buffer_key = STDOUT_BUFFER_KEY + place;
}
