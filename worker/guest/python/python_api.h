/* The part of CPython's C API that launcher.so uses, which is the same from 3.8 on. It is declared
 * here so that sandq builds without Python's headers, and one library serves every version. */
#pragma once

#include <sys/types.h>

typedef struct PyObject PyObject;

enum { METH_VARARGS = 1, METH_KEYWORDS = 2, METH_NOARGS = 4, METH_O = 8 };
typedef struct {
    const char *ml_name;
    void *ml_meth;
    int ml_flags;
    const char *ml_doc;
} PyMethodDef;

enum { PyBUF_SIMPLE };
typedef struct {
    void *buf;
    PyObject *obj;
    ssize_t len, itemsize;
    int readonly, ndim;
    void *format, *shape, *strides, *suboffsets, *internal;
} Py_buffer;

typedef struct {
    void *ctx;
    void *(*alloc)(void *ctx, size_t size);
    void (*free)(void *ctx, void *arena, size_t size);
} PyObjectArenaAllocator;

extern PyObject *PyExc_OSError;

int Py_AtExit(void (*function)(void));
void Py_DecRef(PyObject *object);
void PyBuffer_Release(Py_buffer *view);
char *PyBytes_AsString(PyObject *bytes);
PyObject *PyBytes_FromStringAndSize(const char *bytes, ssize_t len);
PyObject *PyCFunction_NewEx(PyMethodDef *method, PyObject *self, PyObject *module_name);
void PyErr_Clear(void);
PyObject *PyErr_SetFromErrno(PyObject *type);
PyObject *PyLong_FromSize_t(size_t value);
PyObject *PyObject_Call(PyObject *callable, PyObject *arguments, PyObject *keywords);
PyObject *PyObject_CallFunctionObjArgs(PyObject *callable, ...);
void PyObject_GetArenaAllocator(PyObjectArenaAllocator *allocator);
PyObject *PyObject_GetAttrString(PyObject *object, const char *name);
int PyObject_GetBuffer(PyObject *object, Py_buffer *view, int flags);
void *PyObject_Malloc(size_t size);
void PyObject_SetArenaAllocator(PyObjectArenaAllocator *allocator);
int PyObject_SetAttrString(PyObject *object, const char *name, PyObject *value);
void PyOS_AfterFork_Child(void);
void PyOS_BeforeFork(void);
int PySys_AddAuditHook(int (*hook)(const char *event, PyObject *arguments, void *data), void *data);
const char *PyUnicode_AsUTF8AndSize(PyObject *text, ssize_t *size);
ssize_t PyUnicode_GetLength(PyObject *text);
