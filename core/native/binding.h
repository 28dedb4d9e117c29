/* Checks that the extensions' Python interfaces share. Include it after Python.h. */
#ifndef MASKLAB_BINDING_H
#define MASKLAB_BINDING_H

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
