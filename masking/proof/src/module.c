/* The Python interface of the quick prover. ../checks/quick.py makes its arrays. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "binding.h"
#include "prover.h"

#define CAPSULE "masklab prover"

typedef struct {
    Prover prover;
    Py_buffer terms, routes;
} Held;

static void close_held(Held *held)
{
    close_prover(&held->prover);
    PyBuffer_Release(&held->terms);
    PyBuffer_Release(&held->routes);
    free(held);
}

static void destroy(PyObject *capsule)
{
    close_held(PyCapsule_GetPointer(capsule, CAPSULE));
}

static PyObject *new_prover(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    Held *held = calloc(1, sizeof *held);
    if (!held)
        return PyErr_NoMemory();
    if (!PyArg_ParseTuple(arguments, "y*y*p", &held->terms, &held->routes,
                          &held->prover.has_two_shares)) {
        free(held);
        return NULL;
    }
    held->prover.terms = held->terms.buf;
    held->prover.routes = (const int8_t(*)[BITS])held->routes.buf;
    held->prover.term_count = (int)(held->terms.len / sizeof(Term));
    PyObject *capsule =
        open_prover(&held->prover) ? PyCapsule_New(held, CAPSULE, destroy) : PyErr_NoMemory();
    if (!capsule)
        close_held(held);
    return capsule;
}

static PyObject *ask(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *capsule, *answered = NULL;
    Py_buffer terms, chosen;
    int question;
    if (!PyArg_ParseTuple(arguments, "Oiy*y*", &capsule, &question, &terms, &chosen))
        return NULL;
    Prover *prover = PyCapsule_GetPointer(capsule, CAPSULE);
    const int32_t *numbers = terms.buf;
    int count = (int)(terms.len / sizeof *numbers), is_valid = count && chosen.len == terms.len;
    for (int i = 0; prover && i < count; i++)
        is_valid &= numbers[i] >= 0 && numbers[i] < prover->term_count;
    if (prover && require(is_valid, "these are not the prover's terms"))
        answered = PyLong_FromLong(answer(prover, question, numbers, chosen.buf, count));
    PyBuffer_Release(&terms);
    PyBuffer_Release(&chosen);
    return answered;
}

static PyObject *cuts(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    Prover *prover = PyCapsule_GetPointer(capsule, CAPSULE);
    return prover ? PyLong_FromLong(prover->frame_count - 1) : NULL;
}

static PyMethodDef methods[] = {
    {"new_prover", new_prover, METH_VARARGS, "A prover for some terms."},
    {"ask", ask, METH_VARARGS, "Answer a question about some of a prover's terms."},
    {"cuts", cuts, METH_O, "How many cuts a prover has made."},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT,
    .m_name = "_prover",
    .m_size = -1,
    .m_methods = methods,
};

PyMODINIT_FUNC PyInit__prover(void)
{
    return PyModule_Create(&definition);
}
