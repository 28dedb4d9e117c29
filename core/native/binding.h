/*
 * Checks that the extensions' Python interfaces share. Include it after Python.h.
 *
 * The interfaces keep to the stable ABI of Python 3.11. They return None as Py_NewRef(Py_None),
 * because Py_RETURN_NONE in some later headers takes no reference, which 3.11 needs.
 */
#ifndef MASKLAB_BINDING_H
#define MASKLAB_BINDING_H

/* Under the stable ABI, Python.h leaves these out. */
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "paths.h"

/* Sets ValueError unless the condition holds, and returns the condition. */
static inline int require(int condition, const char *message)
{
    if (!condition)
        PyErr_SetString(PyExc_ValueError, message);
    return condition;
}

static inline int require_path(int path)
{
    return require(path >= 0 && path <= best_path(), "this processor lacks that vector path");
}

#endif
