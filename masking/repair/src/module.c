/* The Python interface of the search. search/tables.py makes its arrays. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdlib.h>
#include <string.h>

#include "block.h"

enum {
    EVENTS,
    FORMS,
    NEEDS,
    ORIGINAL,
    MENU,
    KEEPS_ORDER,
    USABLE,
    SAMPLES,
    ROWS,
    SCHEDULES,
    SUMS,
    CODE,
    STATE,
    LOG,
    ARRAYS
};
enum { INSERT = 1, DROP = 2 };
/* A schedule is not repeated once so many sweeps in a row have saved no cycle. */
enum { PATIENCE = 2 };

#define COUNT(view, type) ((int)((view).len / (Py_ssize_t)sizeof(type)))

static int work(Block *block, const Schedule *schedules, int count, int steps, Meeting *log)
{
    if (!run_all(block))
        return 0;
    for (int i = 0, idle = 0; i < count; i++) {
        int is_repeat = i && !memcmp(&schedules[i], &schedules[i - 1], sizeof *schedules);
        int64_t price = block->price;
        if (is_repeat && idle >= PATIENCE)
            continue;
        if (!anneal(block, &schedules[i]))
            return 0;
        idle = is_repeat && price - block->price < CYCLE / 2 ? idle + 1 : 0;
    }
    if (steps & INSERT)
        insert_clears(block, 0, block->length);
    if (steps & DROP)
        drop_idle_clears(block, 0, block->length);
    block->log = log;
    log_meetings(block);
    return 1;
}

static PyObject *search(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    Py_buffer v[ARRAYS];
    Block *block = calloc(1, sizeof *block);
    if (!block)
        return PyErr_NoMemory();
    Oracle *oracle = &block->oracle;
    int steps, is_done = 0;
    unsigned long long seed;
    if (!PyArg_ParseTuple(arguments, "(y*y*y*y*y*y*y*y*y*y*)(w*w*w*w*)(iiiii)(iiiii)(ii)iK", &v[0],
                          &v[1], &v[2], &v[3], &v[4], &v[5], &v[6], &v[7], &v[8], &v[9], &v[10],
                          &v[11], &v[12], &v[13], &oracle->groups, &oracle->lanes, &oracle->visits,
                          &oracle->recorded_visits, &oracle->values, &block->first_slot,
                          &block->slots, &block->overlap, &block->interlock, &block->load_use,
                          &block->length, &block->tail, &steps, &seed)) {
        free(block);
        return NULL;
    }
    block->events = v[EVENTS].buf;
    block->forms = v[FORMS].buf;
    block->needs = v[NEEDS].buf;
    block->original = v[ORIGINAL].buf;
    block->origins = COUNT(v[ORIGINAL], Instruction);
    block->menu = v[MENU].buf;
    block->menu_size = COUNT(v[MENU], Instruction);
    block->keeps_order = v[KEEPS_ORDER].buf;
    block->is_usable = v[USABLE].buf;
    block->code = v[CODE].buf;
    block->room = COUNT(v[CODE], Instruction);
    block->log_room = COUNT(v[LOG], Meeting);
    block->random = seed;
    oracle->samples = v[SAMPLES].buf;
    oracle->rows = v[ROWS].buf;
    oracle->sampled_values = COUNT(v[USABLE], uint8_t);
    oracle->sums = v[SUMS].buf;
    block->states = malloc((block->room + 1) * sizeof *block->states);
    block->costs = malloc(block->room * sizeof *block->costs);

    if (block->states && block->costs && open_oracle(oracle)) {
        block->states[0] = *(State *)v[STATE].buf;
        PyThreadState *thread = PyEval_SaveThread();
        is_done = work(block, v[SCHEDULES].buf, COUNT(v[SCHEDULES], Schedule), steps, v[LOG].buf);
        PyEval_RestoreThread(thread);
        *(State *)v[STATE].buf = block->states[block->length];
    }
    PyObject *result =
        is_done ? Py_BuildValue("iiiL", block->length, oracle->values, block->logged,
                                (long long)block->price)
                : PyErr_Format(PyExc_RuntimeError, "the block is not valid, or there is no memory");
    close_oracle(oracle);
    free(block->states);
    free(block->costs);
    free(block);
    for (int i = 0; i < ARRAYS; i++)
        PyBuffer_Release(&v[i]);
    return result;
}

static PyMethodDef methods[] = {
    {"search", search, METH_VARARGS, "Improve a block, and list the values that meet in it."},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {
    .m_base = PyModuleDef_HEAD_INIT,
    .m_name = "_search",
    .m_size = -1,
    .m_methods = methods,
};

PyMODINIT_FUNC PyInit__search(void)
{
    return PyModule_Create(&definition);
}
