/* The Python interface of the kernels. analysis/_kernels.pyi documents it. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "binding.h"
#include "sums.h"

static const SumKernels *sums_for(int path)
{
#if HAVE_X86_PATHS
    if (path != PATH_PORTABLE)
        return path == PATH_AVX512 ? &avx512_sums : &avx2_sums;
#endif
    (void)path;
    return &portable_sums;
}

static int describe(Block *block, const Py_buffer *traces, const Py_buffer *cells, int by_rows)
{
    const char *types = "Bhd", *type = traces->format[1] ? NULL : strchr(types, traces->format[0]);
    if (!require(
            type && traces->ndim == 2 && cells->len == traces->shape[0] &&
                (traces->strides[by_rows] == traces->itemsize || traces->shape[by_rows] == 1) &&
                traces->strides[!by_rows] >= 0 && traces->strides[!by_rows] % traces->itemsize == 0,
            "expected uint8, int16 or float64 traces in the stated order, and a cell for each"))
        return 0;
    *block = (Block){traces->buf,
                     (SampleType)(type - types),
                     (size_t)traces->shape[0],
                     (size_t)traces->shape[1],
                     (size_t)(traces->strides[!by_rows] / traces->itemsize),
                     cells->buf};
    for (size_t row = 0; row < block->rows; row++)
        if (!require(block->cells[row] < CELLS, "a cell is out of range"))
            return 0;
    return 1;
}

static void add(const SumKernels *kernels, const Sums *sums, Block block, const Py_buffer *lengths,
                size_t item_size)
{
    if (lengths->obj) {
        kernels->add_rows(sums, &block, lengths->buf);
        return;
    }
    for (size_t left = block.rows; left; left -= block.rows) {
        block.rows = left < MAX_ROWS ? left : MAX_ROWS;
        kernels->add_columns(sums, &block);
        block.samples = (const char *)block.samples + block.rows * item_size;
        block.cells += block.rows;
    }
}

static PyObject *add_power_sums(PyObject *module, PyObject *args)
{
    Py_buffer totals, traces = {0}, cells, lengths = {0};
    PyObject *array;
    Block block;
    int powers, path;
    (void)module;

    if (!PyArg_ParseTuple(args, "w*iOy*i|y*", &totals, &powers, &array, &cells, &path, &lengths))
        return NULL;
    int ok = require_path(path) &&
             require(powers >= 2 && powers <= MAX_POWER && powers % 2 == 0, "unsupported power") &&
             PyObject_GetBuffer(array, &traces, PyBUF_RECORDS_RO) == 0 &&
             describe(&block, &traces, &cells, lengths.obj != NULL);
    if (ok) {
        Sums sums = {totals.buf,
                     (size_t)totals.len / (sizeof(double) * CELLS * (size_t)(powers + 2)), powers};
        ok =
            require(block.columns <= sums.columns && (!lengths.obj || lengths.len == 8 * cells.len),
                    "the totals or the lengths do not fit the traces");
        if (ok) {
            PyThreadState *thread = PyEval_SaveThread();
            add(sums_for(path), &sums, block, &lengths, (size_t)traces.itemsize);
            PyEval_RestoreThread(thread);
        }
    }
    PyBuffer_Release(&totals), PyBuffer_Release(&traces);
    PyBuffer_Release(&cells), PyBuffer_Release(&lengths);
    return ok ? Py_NewRef(Py_None) : NULL;
}

/* The number of rows in a buffer of tiles, or 0 if it is not a whole number. */
static size_t tile_rows(const Py_buffer *buffer)
{
    size_t row = CLASS_TILE * sizeof(float);
    return (size_t)buffer->len % row ? 0 : (size_t)buffer->len / row;
}

static int is_power_of_two(size_t x)
{
    return x && !(x & (x - 1));
}

static PyObject *add_class_sums(PyObject *module, PyObject *args)
{
    Py_buffer sums, tile, values;
    int path;
    (void)module;

    if (!PyArg_ParseTuple(args, "w*y*y*i", &sums, &tile, &values, &path))
        return NULL;
    size_t rows = tile_rows(&tile), boxes = rows ? (size_t)values.len / rows : 0;
    size_t classes = boxes ? tile_rows(&sums) / boxes : 0;
    int ok = require_path(path) && require(is_power_of_two(classes), "the shapes do not fit");
    if (ok) {
        PyThreadState *thread = PyEval_SaveThread();
        sums_for(path)->add_classes(sums.buf, tile.buf, values.buf, rows, boxes, classes);
        PyEval_RestoreThread(thread);
    }
    PyBuffer_Release(&sums), PyBuffer_Release(&tile), PyBuffer_Release(&values);
    return ok ? Py_NewRef(Py_None) : NULL;
}

static PyObject *walsh(PyObject *module, PyObject *args)
{
    Py_buffer tile;
    int path;
    (void)module;

    if (!PyArg_ParseTuple(args, "w*i", &tile, &path))
        return NULL;
    int ok = require_path(path) && require(is_power_of_two(tile_rows(&tile)), "not one tile");
    if (ok)
        sums_for(path)->walsh(tile.buf, tile_rows(&tile));
    PyBuffer_Release(&tile);
    return ok ? Py_NewRef(Py_None) : NULL;
}

static PyMethodDef methods[] = {
    {"add_power_sums", add_power_sums, METH_VARARGS, NULL},
    {"add_class_sums", add_class_sums, METH_VARARGS, NULL},
    {"walsh", walsh, METH_VARARGS, NULL},
    {0},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_kernels", .m_size = -1,
                                 .m_methods = methods};

PyMODINIT_FUNC PyInit__kernels(void)
{
    PyObject *module = PyModule_Create(&definition);
    if (module && (PyModule_AddIntConstant(module, "BEST_PATH", best_path()) ||
                   PyModule_AddIntMacro(module, CLASS_TILE)))
        Py_CLEAR(module);
    return module;
}
