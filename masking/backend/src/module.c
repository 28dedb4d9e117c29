/* The Python interface of the compiler's two searches. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdlib.h>

#include "ordering.h"
#include "schedule.h"

enum { MACHINE, EVENTS, FORMS, STEPS, TEMPS, REGISTERS, ENTRIES, EXITS, ARRAYS };

#define COUNT(view, type) ((int)((view).len / (Py_ssize_t)sizeof(type)))

/* `asked` has a function for each kind of question. */
static int ask(void *asked, Question question, const int32_t *values, int count)
{
    const char *formats[] = {"ii", "iii", "iiii"};
    PyObject *answer = PyObject_CallFunction(((PyObject **)asked)[question], formats[count - 2],
                                             values[0], values[1], values[2], values[3]);
    int is_so = answer ? PyObject_IsTrue(answer) : -1;
    Py_XDECREF(answer);
    return is_so;
}

static PyObject *schedule(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    Py_buffer v[ARRAYS];
    PyObject *asked[2];
    if (!PyArg_ParseTuple(arguments, "(y*y*y*y*y*y*y*y*)OO", &v[0], &v[1], &v[2], &v[3], &v[4],
                          &v[5], &v[6], &v[7], &asked[IS_HARMLESS], &asked[HIDES_FROM_ZERO_FLAG]))
        return NULL;
    Search search = {
        .machine = *(const Machine *)v[MACHINE].buf,
        .events = v[EVENTS].buf,
        .forms = v[FORMS].buf,
        .steps = v[STEPS].buf,
        .temps = v[TEMPS].buf,
        .registers = v[REGISTERS].buf,
        .entries = v[ENTRIES].buf,
        .exits = v[EXITS].buf,
        .step_count = COUNT(v[STEPS], Step),
        .register_count = COUNT(v[REGISTERS], int32_t),
        .oracle = {.ask = ask, .asked = asked},
    };
    int length = run_search(&search);
    PyObject *placed = NULL;
    if (length != NONE)
        placed = PyBytes_FromStringAndSize((char *)search.log, length * sizeof *search.log);
    else if (!PyErr_Occurred())
        PyErr_SetString(PyExc_RuntimeError, "the stage has no schedule, or there is no memory");
    free(search.log);
    free(search.oracle.answers);
    for (int i = 0; i < ARRAYS; i++)
        PyBuffer_Release(&v[i]);
    return placed;
}

static PyObject *order(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    Py_buffer operations, values, found;
    int capacity, width;
    if (!PyArg_ParseTuple(arguments, "y*w*w*ii", &operations, &values, &found, &capacity, &width))
        return NULL;
    int is_done = find_order(operations.buf, COUNT(operations, Operation), values.buf,
                             COUNT(values, Value), capacity, width, found.buf);
    PyBuffer_Release(&operations);
    PyBuffer_Release(&values);
    PyBuffer_Release(&found);
    if (!is_done)
        return PyErr_NoMemory();
    return Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {
    {"schedule", schedule, METH_VARARGS, "Order, place and harden the instructions of a stage."},
    {"order", order, METH_VARARGS, "Find an order of some operations that spills little."},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT,
    .m_name = "_backend",
    .m_size = -1,
    .m_methods = methods,
};

PyMODINIT_FUNC PyInit__backend(void)
{
    return PyModule_Create(&definition);
}
