/*
 * The Python interface of the kernels. analysis/_kernels.pyi documents it.
 *
 * Each function checks the sizes of its buffers, since the kernels trust them, and calls the kernel
 * of the vector path that it is given. The helpers that can fail return 0, with a Python exception
 * set unless they say otherwise.
 */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "binding.h"
#include "sums.h"

/* A class is a uint16. */
enum { MAX_CLASSES = 1 << 16 };

static const SumKernels *sums_for(int path)
{
#if HAVE_X86_PATHS
    if (path != PATH_PORTABLE)
        return path == PATH_AVX512 ? &avx512_sums : &avx2_sums;
#elif HAVE_NEON_PATH
    if (path != PATH_PORTABLE)
        return &neon_sums;
#endif
    (void)path;
    return &portable_sums;
}

/* Makes a Block of a matrix whose rows are contiguous if `by_rows`, or else whose columns are. */
static int describe(Block *block, const Py_buffer *traces, int by_rows)
{
    /* The buffer protocol's letters for the types, in the order of SampleType. */
    const char *types = by_rows ? "BhdbHf" : "Bhd";
    const char *type = traces->format[1] ? NULL : strchr(types, traces->format[0]);
    if (!require(
            type && traces->ndim == 2 &&
                (traces->strides[by_rows] == traces->itemsize || traces->shape[by_rows] == 1) &&
                traces->strides[!by_rows] >= 0 && traces->strides[!by_rows] % traces->itemsize == 0,
            "the traces are not of a supported type and in the stated order"))
        return 0;
    *block = (Block){traces->buf,
                     (SampleType)(type - types),
                     (size_t)traces->shape[0],
                     (size_t)traces->shape[1],
                     (size_t)(traces->strides[!by_rows] / traces->itemsize),
                     NULL};
    return 1;
}

/* Gives the block its cells, and checks that each row has a valid one. */
static int take_cells(Block *block, const Py_buffer *cells)
{
    block->cells = cells->buf;
    int ok = (size_t)cells->len == block->rows;
    for (size_t row = 0; ok && row < block->rows; row++)
        ok = block->cells[row] < CELLS;
    return require(ok, "each trace needs a cell from 0 to 3");
}

/* Adds a block to the power sums: by rows if it comes with lengths, and otherwise by columns. */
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
             describe(&block, &traces, lengths.obj != NULL) && take_cells(&block, &cells);
    if (ok) {
        /* Each cell has a pivot, a count and `powers` sums for each column. */
        Sums sums = {totals.buf,
                     (size_t)totals.len / (sizeof(double) * CELLS * (size_t)(powers + 2)), powers};
        ok = require(block.columns <= sums.columns &&
                         (!lengths.obj || lengths.len == (Py_ssize_t)sizeof(int64_t) * cells.len),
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

/*
 * A counting sort of some rows by one box's value. It fills `order` and `ends`, which must start as
 * zeros. It returns 0, and sets no exception, if a value is no class.
 */
static int sort_rows(uint16_t *order, uint16_t *ends, const uint16_t *values, size_t rows,
                     size_t boxes, size_t classes)
{
    for (size_t row = 0; row < rows; row++) {
        if (values[row * boxes] >= classes)
            return 0;
        ends[values[row * boxes]]++;
    }
    for (size_t value = 0, start = 0; value < classes; value++) {
        size_t count = ends[value];
        ends[value] = (uint16_t)start, start += count;
    }
    for (size_t row = 0; row < rows; row++)
        order[ends[values[row * boxes]]++] = (uint16_t)row;
    return 1;
}

/* Sorts every CLASS_ROWS rows into one list for each box, and then runs the kernel. */
static int sum_classes(const SumKernels *kernels, Classes c, const Block *block,
                       const uint16_t *values)
{
    size_t lists = (block->rows + CLASS_ROWS - 1) / CLASS_ROWS * c.boxes, cache_line = 64;
    uint16_t *order = PyMem_Calloc(lists, (CLASS_ROWS + c.classes) * sizeof *order);
    char *scratch = PyMem_Malloc(CLASS_ROWS * CLASS_TILE * sizeof(double) + cache_line);
    int ok = (order && scratch) || PyErr_NoMemory();
    if (ok) {
        uint16_t *ends = order + lists * CLASS_ROWS;
        c.order = order, c.ends = ends, c.scratch = scratch + -(uintptr_t)scratch % cache_line;
        PyThreadState *thread = PyEval_SaveThread();
        for (size_t list = 0; ok && list < lists; list++) {
            size_t row = list / c.boxes * CLASS_ROWS, left = block->rows - row;
            ok = sort_rows(order + list * CLASS_ROWS, ends + list * c.classes,
                           values + row * c.boxes + list % c.boxes,
                           left < CLASS_ROWS ? left : CLASS_ROWS, c.boxes, c.classes);
        }
        if (ok)
            kernels->add_classes(&c, block);
        PyEval_RestoreThread(thread);
        require(ok, "a value is out of range");
    }
    PyMem_Free(order), PyMem_Free(scratch);
    return ok;
}

static PyObject *add_class_sums(PyObject *module, PyObject *args)
{
    Py_buffer sums, squares, pivot, traces = {0}, values;
    PyObject *array;
    Block block;
    int path;
    (void)module;

    if (!PyArg_ParseTuple(args, "w*w*y*Oy*i", &sums, &squares, &pivot, &array, &values, &path))
        return NULL;
    int ok = require_path(path) && PyObject_GetBuffer(array, &traces, PyBUF_RECORDS_RO) == 0 &&
             describe(&block, &traces, 1);
    if (ok) {
        size_t sum_bytes = block.type == TYPE_DOUBLE || block.type == TYPE_FLOAT ? sizeof(double)
                                                                                 : sizeof(int32_t);
        size_t padded = (block.columns + CLASS_TILE - 1) / CLASS_TILE * CLASS_TILE;
        size_t boxes = block.rows ? (size_t)values.len / (sizeof(uint16_t) * block.rows) : 0;
        size_t classes = boxes && padded ? (size_t)sums.len / (sum_bytes * boxes * padded) : 0;
        Classes c = {sums.buf, pivot.buf, squares.buf, boxes, classes, NULL, NULL, NULL};
        ok = require(classes && (size_t)pivot.len == sizeof(double) * padded &&
                         squares.len == pivot.len,
                     "the shapes do not fit") &&
             sum_classes(sums_for(path), c, &block, values.buf);
    }
    PyBuffer_Release(&sums), PyBuffer_Release(&squares), PyBuffer_Release(&pivot);
    PyBuffer_Release(&traces), PyBuffer_Release(&values);
    return ok ? Py_NewRef(Py_None) : NULL;
}

static PyObject *standardise(PyObject *module, PyObject *args)
{
    Py_buffer to, sums, counts, moments;
    int path;
    (void)module;

    if (!PyArg_ParseTuple(args, "w*y*y*y*i", &to, &sums, &counts, &moments, &path))
        return NULL;
    const double *mean = moments.buf;
    /* `to` is float. Sums of the same size are int32, and those of twice the size are double. */
    Spread s = {sums.buf, sums.len != to.len, (size_t)counts.len / sizeof(int64_t), counts.buf,
                mean,     mean + CLASS_TILE};
    int ok = require_path(path) && require((size_t)to.len == s.rows * CLASS_TILE * sizeof(float) &&
                                               sums.len == to.len << s.is_real &&
                                               moments.len == 2 * CLASS_TILE * sizeof(double),
                                           "the shapes do not fit");
    if (ok)
        sums_for(path)->standardise(to.buf, &s);
    PyBuffer_Release(&to), PyBuffer_Release(&sums);
    PyBuffer_Release(&counts), PyBuffer_Release(&moments);
    return ok ? Py_NewRef(Py_None) : NULL;
}

static PyObject *walsh(PyObject *module, PyObject *args)
{
    Py_buffer tiles;
    Py_ssize_t rows;
    int path;
    (void)module;

    if (!PyArg_ParseTuple(args, "w*ni", &tiles, &rows, &path))
        return NULL;
    size_t size = (size_t)rows * CLASS_TILE * sizeof(float);
    int ok =
        require_path(path) && require(rows > 0 && rows <= MAX_CLASSES && !(rows & (rows - 1)) &&
                                          (size_t)tiles.len % size == 0,
                                      "not whole tiles");
    if (ok) {
        PyThreadState *thread = PyEval_SaveThread();
        for (size_t at = 0; at < (size_t)tiles.len; at += size)
            sums_for(path)->walsh((float *)((char *)tiles.buf + at), (size_t)rows);
        PyEval_RestoreThread(thread);
    }
    PyBuffer_Release(&tiles);
    return ok ? Py_NewRef(Py_None) : NULL;
}

static PyObject *add_products(PyObject *module, PyObject *args)
{
    Py_buffer gram, terms, traces = {0};
    PyObject *array;
    Block block;
    int path;
    (void)module;

    if (!PyArg_ParseTuple(args, "w*w*Oi", &gram, &terms, &array, &path))
        return NULL;
    /* The terms of a row, with their padding: a 1, and three for each sample. */
    size_t size = (size_t)terms.len / ((ROW_PAIRS + 1) * sizeof(int32_t));
    int ok =
        require_path(path) && PyObject_GetBuffer(array, &traces, PyBUF_RECORDS_RO) == 0 &&
        describe(&block, &traces, 1) &&
        require(sums_for(path)->add_products && block.type == TYPE_INT16 && size % TERM_STEP == 0 &&
                    size > 3 * block.columns && (size_t)gram.len == size * size * sizeof(double),
                "the path, the type or the shapes do not fit");
    if (ok) {
        PyThreadState *thread = PyEval_SaveThread();
        sums_for(path)->add_products(gram.buf, terms.buf, size, &block);
        PyEval_RestoreThread(thread);
    }
    PyBuffer_Release(&gram), PyBuffer_Release(&terms), PyBuffer_Release(&traces);
    return ok ? Py_NewRef(Py_None) : NULL;
}

/* Whether each of the columns lies in a trace of `width` samples. It sets no exception. */
static int within(const int32_t *columns, size_t count, size_t width)
{
    for (size_t i = 0; i < count; i++)
        if (columns[i] < 0 || (size_t)columns[i] >= width)
            return 0;
    return 1;
}

static PyObject *take_vitals(PyObject *module, PyObject *args)
{
    Py_buffer signs, fingerprints, suspect, traces = {0}, bounds, columns, centres, weights;
    float limits[3];
    PyObject *array;
    Block block;
    int path;
    (void)module;

    if (!PyArg_ParseTuple(args, "w*w*w*Oy*y*y*y*(fff)i", &signs, &fingerprints, &suspect, &array,
                          &bounds, &columns, &centres, &weights, &limits[0], &limits[1], &limits[2],
                          &path))
        return NULL;
    size_t watched = (size_t)columns.len / sizeof(int32_t), rows = (size_t)suspect.len;
    int ok =
        require_path(path) && PyObject_GetBuffer(array, &traces, PyBUF_RECORDS_RO) == 0 &&
        describe(&block, &traces, 1) &&
        require(rows == block.rows && (size_t)signs.len == 2 * rows * sizeof(float) &&
                    (size_t)fingerprints.len == rows * sizeof(uint64_t) &&
                    (size_t)bounds.len == 2 * block.columns * (size_t)traces.itemsize &&
                    watched <= MAX_WATCHED && (size_t)centres.len == watched * sizeof(double) &&
                    (size_t)weights.len == 2 * MAX_WATCHED * sizeof(float) &&
                    within(columns.buf, watched, block.columns),
                "the shapes do not fit");
    if (ok) {
        Vitals vitals = {
            .low = bounds.buf,
            .high = (const char *)bounds.buf + bounds.len / 2,
            .watched = watched,
            .columns = columns.buf,
            .centres = centres.buf,
            .level_weights = weights.buf,
            .energy_weights = (const float *)weights.buf + MAX_WATCHED,
            .limits = {limits[0], limits[1], limits[2]},
            .levels = signs.buf,
            .energies = (float *)signs.buf + rows,
            .fingerprints = fingerprints.buf,
            .suspect = suspect.buf,
        };
        PyThreadState *thread = PyEval_SaveThread();
        sums_for(path)->take_vitals(&vitals, &block, (size_t)traces.itemsize);
        PyEval_RestoreThread(thread);
    }
    PyBuffer_Release(&signs), PyBuffer_Release(&fingerprints), PyBuffer_Release(&suspect);
    PyBuffer_Release(&traces), PyBuffer_Release(&bounds), PyBuffer_Release(&columns);
    PyBuffer_Release(&centres), PyBuffer_Release(&weights);
    return ok ? Py_NewRef(Py_None) : NULL;
}

/* Adds one cell's sum and sum of squares about zero, of `count` whole numbers, to a column. */
static void add_tally(double *column, size_t columns, const uint32_t tally[2], double count)
{
    double *pivot = column, *seen = column + columns;
    /* A sample that is constant must be its own pivot, or it would seem to vary. */
    if (*seen == 0 && count > 0)
        *pivot = (uint32_t)(tally[0] / count);
    *seen += count;
    if (tally[0] || *pivot != 0) {
        column[2 * columns] += tally[0] - count * *pivot;
        column[3 * columns] += tally[1] - 2 * *pivot * tally[0] + count * *pivot * *pivot;
    }
}

static PyObject *add_tallies(PyObject *module, PyObject *args)
{
    Py_buffer totals, tallies, counts;
    (void)module;

    if (!PyArg_ParseTuple(args, "w*y*y*", &totals, &tallies, &counts))
        return NULL;
    size_t columns = (size_t)counts.len / (CELLS * sizeof(uint32_t));
    int ok = require((size_t)totals.len == CELLS * 4 * columns * sizeof(double) &&
                         tallies.len == 2 * counts.len,
                     "the tallies do not fit the totals");
    for (size_t cell = 0; ok && cell < CELLS; cell++)
        for (size_t at = 0; at < columns; at++)
            add_tally((double *)totals.buf + cell * 4 * columns + at, columns,
                      (const uint32_t *)tallies.buf + 2 * (at * CELLS + cell),
                      ((const uint32_t *)counts.buf)[cell * columns + at]);
    PyBuffer_Release(&totals);
    PyBuffer_Release(&tallies);
    PyBuffer_Release(&counts);
    return ok ? Py_NewRef(Py_None) : NULL;
}

static PyMethodDef methods[] = {
    {"add_tallies", add_tallies, METH_VARARGS, NULL},
    {"add_power_sums", add_power_sums, METH_VARARGS, NULL},
    {"add_class_sums", add_class_sums, METH_VARARGS, NULL},
    {"standardise", standardise, METH_VARARGS, NULL},
    {"add_products", add_products, METH_VARARGS, NULL},
    {"take_vitals", take_vitals, METH_VARARGS, NULL},
    {"walsh", walsh, METH_VARARGS, NULL},
    {0},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_kernels", .m_size = -1,
                                 .m_methods = methods};

PyMODINIT_FUNC PyInit__kernels(void)
{
    PyObject *module = PyModule_Create(&definition);
    if (module &&
        (PyModule_AddIntConstant(module, "BEST_PATH", best_path()) ||
         PyModule_AddIntMacro(module, CLASS_TILE) || PyModule_AddIntMacro(module, DIGIT) ||
         PyModule_AddIntMacro(module, ROW_PAIRS) || PyModule_AddIntMacro(module, TERM_STEP) ||
         PyModule_AddIntMacro(module, MAX_WATCHED)))
        Py_CLEAR(module);
    return module;
}
