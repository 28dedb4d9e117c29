/*
 * The Python interface of the engine. capture/_engine.pyi documents it.
 *
 * Each function checks its arguments, since the machine trusts them. The checks return 0, with a
 * Python exception set, when they fail.
 */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "aes_chain.h"
#include "binding.h"
#include "machine.h"

/* The tracker allocates all of its terms at once, and this many would take over a gigabyte. */
enum { TERM_LIMIT_BOUND = 1 << 26 };
/* Not far above this, the factor that scales the noise would overflow an int16. See noise.c. */
enum { MAX_SIGMA = 2400 };
enum { AES_BLOCK_BYTES = 16, AES_ROUND_KEY_BYTES = 11 * AES_BLOCK_BYTES, AES_SBOX_BYTES = 256 };

/* A machine serves one thread at a time, and runs without the interpreter lock. */
typedef struct {
    PyObject_HEAD
    Machine machine;
    PyObject *decoder;
    PyThreadState *thread; /* saved during a run, for the callbacks to take the lock again */
} Engine;

/* The Python object that holds a machine. */
static Engine *owner(Machine *m)
{
    return (Engine *)((char *)m - offsetof(Engine, machine));
}

/* The machine's callback for an instruction that it has not met yet. Python decodes it. */
static int call_decoder(Machine *m, uint32_t address, Instruction *instruction)
{
    Engine *self = owner(m);
    PyEval_RestoreThread(self->thread);
    PyObject *packed = PyObject_CallFunction(self->decoder, "I", address);
    int ok = packed && require(PyBytes_Check(packed) && PyBytes_Size(packed) == sizeof *instruction,
                               "the decoder must return one packed instruction");
    if (ok)
        memcpy(instruction, PyBytes_AsString(packed), sizeof *instruction);
    Py_XDECREF(packed);
    self->thread = PyEval_SaveThread();
    return ok;
}

/* The machine's callback during a long run, so that Ctrl-C can stop it. */
static int check_signals(Machine *m)
{
    Engine *self = owner(m);
    PyEval_RestoreThread(self->thread);
    int ok = PyErr_CheckSignals() == 0;
    self->thread = PyEval_SaveThread();
    return ok;
}

static void engine_free(Engine *self)
{
    Machine *m = &self->machine;
    stop_tracking(m);
    free_all_vectors(m);
    for (uint32_t i = 0; m->decoded && i < m->flash_size / 2; i++)
        free(m->decoded[i]);
    free(m->decoded), free(m->flash), free(m->guard), free(m->initial_ram), free(m->ram);
    Py_XDECREF(self->decoder);
    /* Each instance of a type that is made at run time holds a reference to that type. */
    PyObject *type = (PyObject *)Py_TYPE((PyObject *)self);
    PyObject_Free(self);
    Py_DECREF(type);
}

static void *duplicate(const char *bytes, Py_ssize_t count)
{
    void *copy = malloc((size_t)count);
    return copy ? memcpy(copy, bytes, (size_t)count) : NULL;
}

static int take_timing(Machine *m, const char *timing, Py_ssize_t size)
{
    if (size == sizeof m->timing)
        memcpy(&m->timing, timing, sizeof m->timing);
    return require(size == sizeof m->timing, "the timing has the wrong size");
}

static PyObject *engine_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"lanes",       "path",
                            "flash_start", "flash",
                            "ram_start",   "ram",
                            "guard",       "peripherals",
                            "trigger",     "stack_limit",
                            "timing",      "step_limit",
                            "decoder",     "random_registers",
                            NULL};
    Engine *self = (Engine *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    Machine *m = &self->machine;
    const char *flash, *ram, *guard, *timing;
    Py_ssize_t flash_size, ram_size, guard_size, timing_size;
    unsigned long long step_limit;
    uint32_t *random = m->stream.registers;
    PyObject *decoder;
    int path;

    if (!PyArg_ParseTupleAndKeywords(
            args, keywords, "iiIy#Iy#y#(II)(III)Iy#KO|(IIII)", names, &m->lanes, &path,
            &m->flash_start, &flash, &flash_size, &m->ram_start, &ram, &ram_size, &guard,
            &guard_size, &m->first_peripheral, &m->last_peripheral, &m->trigger[0], &m->trigger[1],
            &m->trigger[2], &m->stack_limit, &timing, &timing_size, &step_limit, &decoder,
            &random[RANDOM_PORT], &random[RANDOM_DATA], &random[RANDOM_STATUS],
            &random[RANDOM_CONTROL]) ||
        !require_path(path) || !take_timing(m, timing, timing_size) ||
        !require(m->lanes > 0 && m->lanes <= MAX_LANES && m->lanes % LANE_STEP == 0,
                 "unsupported number of lanes") ||
        !require(flash_size && ram_size && guard_size == ram_size &&
                     (flash_size | ram_size | m->flash_start | m->ram_start) % 4 == 0,
                 "memory must be whole words, with a guard byte for each byte of RAM")) {
        Py_DECREF((PyObject *)self);
        return NULL;
    }
    self->decoder = Py_NewRef(decoder);
    m->kernels = kernels_for(path), m->decode = call_decoder, m->poll = check_signals;
    m->flash_size = (uint32_t)flash_size, m->ram_size = (uint32_t)ram_size;
    m->step_limit = step_limit;
    m->flash = duplicate(flash, flash_size), m->guard = duplicate(guard, guard_size);
    m->initial_ram = duplicate(ram, ram_size); /* the host is little-endian, like the target */
    /* RAM has an entry for each word, and an instruction may start at any halfword of flash. */
    m->ram = calloc(m->ram_size / 4, sizeof *m->ram);
    m->decoded = calloc(m->flash_size / 2, sizeof *m->decoded);
    if (!m->flash || !m->guard || !m->initial_ram || !m->ram || !m->decoded) {
        Py_DECREF((PyObject *)self);
        return PyErr_NoMemory();
    }
    machine_reset(m);
    return (PyObject *)self;
}

/* Checks that no fault has stopped the machine. */
static int require_sound(const Machine *m)
{
    return require(m->fault == FAULT_NONE, "the engine must be reset after a fault");
}

/* Checks that `total` bytes make one row for each lane, and that a row at `address` is in RAM. */
static int require_rows(const Machine *m, uint32_t address, Py_ssize_t total)
{
    size_t offset = address - m->ram_start, count = (size_t)(total / m->lanes);
    return require_sound(m) &&
           require(total % m->lanes == 0 && offset <= m->ram_size && count <= m->ram_size - offset,
                   "expected one row for each lane, inside RAM");
}

/* The result of a method that returns nothing: None, or else MemoryError. */
static PyObject *done_unless(int out_of_memory)
{
    return out_of_memory ? PyErr_NoMemory() : Py_NewRef(Py_None);
}

static PyObject *engine_reset(Engine *self, PyObject *unused)
{
    (void)unused;
    machine_reset(&self->machine);
    return Py_NewRef(Py_None);
}

static PyObject *engine_use_timing(Engine *self, PyObject *args)
{
    const char *timing;
    Py_ssize_t size;
    int ok =
        PyArg_ParseTuple(args, "y#", &timing, &size) && take_timing(&self->machine, timing, size);
    return ok ? Py_NewRef(Py_None) : NULL;
}

static PyObject *engine_write(Engine *self, PyObject *args)
{
    Machine *m = &self->machine;
    PyObject *result = NULL;
    unsigned address;
    Py_buffer rows;
    if (!PyArg_ParseTuple(args, "Iy*", &address, &rows))
        return NULL;
    if (require_rows(m, address, rows.len))
        result = done_unless(machine_write(m, address, rows.buf, (size_t)(rows.len / m->lanes)));
    PyBuffer_Release(&rows);
    return result;
}

static PyObject *engine_read(Engine *self, PyObject *args)
{
    Machine *m = &self->machine;
    unsigned address;
    Py_buffer rows;
    if (!PyArg_ParseTuple(args, "Iw*", &address, &rows))
        return NULL;
    int ok = require_rows(m, address, rows.len);
    if (ok)
        machine_read(m, address, rows.buf, (size_t)(rows.len / m->lanes));
    PyBuffer_Release(&rows);
    return ok ? Py_NewRef(Py_None) : NULL;
}

static PyObject *engine_expand(Engine *self, PyObject *args)
{
    Machine *m = &self->machine;
    PyObject *result = NULL;
    unsigned address, count;
    Py_buffer seeds;
    if (!PyArg_ParseTuple(args, "IIy*", &address, &count, &seeds))
        return NULL;
    if (require_rows(m, address, (Py_ssize_t)count * m->lanes) &&
        require(seeds.len == 32 * m->lanes && address % 4 == 0,
                "expected 32 bytes for each lane")) {
        PyThreadState *thread = PyEval_SaveThread();
        int fault = machine_expand(m, address, count, seeds.buf);
        PyEval_RestoreThread(thread);
        result = done_unless(fault);
    }
    PyBuffer_Release(&seeds);
    return result;
}

/* Whether an optional buffer is absent or has the given size. */
static int sized(const Py_buffer *buffer, size_t size)
{
    return require(!buffer->obj || (size_t)buffer->len == size, "a buffer has the wrong size");
}

/* A replay's first row holds the counts, and each further row the values of one access. */
static int take_replay(Machine *m, const Py_buffer *buffer)
{
    const uint32_t *words = buffer->obj ? buffer->buf : NULL;
    size_t lanes = (size_t)m->lanes, rows = (size_t)buffer->len / (4 * lanes);
    int ok = !words || rows > 1;
    for (size_t i = 0; words && ok && i < lanes; i++)
        ok = words[i] < rows;
    m->replay = (Replay){words && ok ? words + lanes : NULL, words};
    return require(ok, "a replay has fewer rows than it counts");
}

/* Whether every word of a buffer is less than `bound`. */
static int all_below(const Py_buffer *buffer, size_t bound)
{
    uint32_t most = 0;
    for (size_t i = 0; i < (size_t)buffer->len / 4; i++)
        most =
            ((const uint32_t *)buffer->buf)[i] > most ? ((const uint32_t *)buffer->buf)[i] : most;
    return most < bound;
}

/* `b` holds the places, the starts, the samples, the visits and the sums of a ByAddress, or
 * nothing. */
static int take_by_address(const Machine *m, Recording *r, const Py_buffer b[5], size_t effects)
{
    if (!b[4].obj)
        return 1;
    const uint32_t *starts = b[1].buf;
    size_t lanes = (size_t)m->lanes, places = b[1].len > 4 ? (size_t)b[1].len / 4 - 1 : 0;
    int ok = places && b[0].obj && b[2].obj && b[3].obj && starts[places] == (size_t)b[2].len / 4;
    for (size_t place = 0; ok && place < places; place++)
        ok = starts[place] < starts[place + 1];
    r->by_address = (ByAddress){b[0].buf, starts, b[2].buf, b[3].buf, b[4].buf};
    return require(ok && all_below(&b[0], places) && all_below(&b[2], r->capacity) &&
                       all_below(&b[3], 1) && !r->sums && !r->effects && !r->path,
                   "the places of the samples conflict") &&
           sized(&b[0], 2 * (size_t)m->flash_size) && sized(&b[3], 4 * places * lanes) &&
           sized(&b[4], 2 * r->capacity * effects * lanes);
}

/* `b` holds the slots, the words, the published words and the held words of a Probe. Any may be
 * absent. */
static int take_probe(const Machine *m, Recording *r, const Py_buffer b[4], size_t effects)
{
    size_t row = 4 * (size_t)m->lanes;
    const int32_t *slots = b[0].buf;
    int ok = !b[1].obj || (b[0].obj && effects && (size_t)b[0].len == 4 * (size_t)r->capacity);
    for (uint32_t sample = 0; b[1].obj && ok && sample < r->capacity; sample++)
        ok = slots[sample] < (Py_ssize_t)((size_t)b[1].len / row / effects);
    r->probe = (Probe){.slots = slots,
                       .words = b[1].buf,
                       .published = b[2].buf,
                       .held = b[3].buf,
                       .room = (uint32_t)((size_t)b[2].len / row),
                       .held_count = (uint32_t)(b[3].len / 4)};
    return require(ok, "the probe has too little room");
}

/* `cells` has the cell of each lane, or a higher number to leave it out. */
static int take_tallies(const Machine *m, Recording *r, const Py_buffer *tallies,
                        const Py_buffer *cells, size_t effects)
{
    if (!tallies->obj)
        return 1;
    int ok = cells->len == m->lanes && !r->sums && !r->effects && !r->by_address.sums;
    for (int i = 0; ok && i < m->lanes; i++) {
        uint8_t cell = ((const uint8_t *)cells->buf)[i];
        if (cell < CELLS)
            r->cells.masks[cell][i] = 0xff, r->cells.sizes[cell]++;
    }
    r->tallies = tallies->buf;
    return require(ok, "the tallies' settings conflict") &&
           sized(tallies, r->capacity * effects * CELLS * sizeof(Tally));
}

static PyObject *engine_run(Engine *self, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"registers", "stop",      "window",  "lengths",  "wiring", "capacity",
                            "sums",      "effects",   "path",    "followed", "final",  "replay",
                            "places",    "starts",    "samples", "visits",   "pooled", "slots",
                            "words",     "published", "held",    "tallies",  "cells",  NULL};
    Machine *m = &self->machine;
    Recording r = {0};
    enum { START, LENGTHS, WIRING, SUMS, EFFECTS, PATH, FINAL, REPLAY, BY_ADDRESS };
    enum { PROBE = BY_ADDRESS + 5, TALLIES = PROBE + 4, LANE_CELLS, BUFFERS };
    Py_buffer buffers[BUFFERS] = {{0}};
    Py_buffer *by_address = &buffers[BY_ADDRESS], *probe = &buffers[PROBE];
    PyObject *result = NULL;
    unsigned stop;

    if (!PyArg_ParseTupleAndKeywords(
            args, keywords, "y*I(IIII)w*|$y*Iw*w*w*iw*y*y*y*y*w*w*y*w*w*y*w*y*", names,
            &buffers[START], &stop, &r.opening_marks, &r.closing_marks, &r.first_round,
            &r.last_round, &buffers[LENGTHS], &buffers[WIRING], &r.capacity, &buffers[SUMS],
            &buffers[EFFECTS], &buffers[PATH], &r.followed, &buffers[FINAL], &buffers[REPLAY],
            &by_address[0], &by_address[1], &by_address[2], &by_address[3], &by_address[4],
            &probe[0], &probe[1], &probe[2], &probe[3], &buffers[TALLIES], &buffers[LANE_CELLS]))
        return NULL;
    /* The registers at the start, of 4 bytes each, are one set for all lanes or a set for each. */
    int for_each_lane = buffers[START].len > 4 * REGISTER_SLOTS;
    size_t lanes = (size_t)m->lanes, cycles = r.capacity;
    size_t count = (size_t)buffers[WIRING].len / sizeof(Effect);
    r.path_width = cycles ? (uint32_t)((size_t)buffers[PATH].len / 4 / cycles) : 0;
    r.lengths = buffers[LENGTHS].buf, r.sums = buffers[SUMS].buf, r.effects = buffers[EFFECTS].buf;
    r.path = buffers[PATH].buf, r.registers = buffers[FINAL].buf;
    if (require_sound(m) && take_by_address(m, &r, by_address, count) &&
        take_probe(m, &r, probe, count) &&
        take_tallies(m, &r, &buffers[TALLIES], &buffers[LANE_CELLS], count) &&
        sized(&buffers[START], 4 * REGISTER_SLOTS * (for_each_lane ? lanes : 1)) &&
        take_replay(m, &buffers[REPLAY]) && sized(&buffers[LENGTHS], 4 * lanes) &&
        sized(&buffers[SUMS], 2 * cycles * lanes) &&
        sized(&buffers[EFFECTS], cycles * count * lanes) &&
        sized(&buffers[PATH], 4 * cycles * r.path_width) &&
        require(!r.path || (r.path_width >= PATH_WRITERS && r.path_width <= PATH_WRITERS + count),
                "the path has the wrong width") &&
        require(wire(&r.wiring, buffers[WIRING].buf, count),
                "the engine cannot have these effects") &&
        sized(&buffers[FINAL], REGISTER_SLOTS * 4 * lanes) &&
        require((count || !cycles) && !(buffers[SUMS].obj && buffers[EFFECTS].obj) &&
                    r.followed >= 0 && r.followed < m->lanes,
                "the recording's settings conflict")) {
        m->recording = r;
        self->thread = PyEval_SaveThread();
        int fault = machine_run(m, buffers[START].buf, for_each_lane, stop);
        PyEval_RestoreThread(self->thread);
        /* After FAULT_HOST, a callback has set the exception. Other faults are returned. */
        if (fault == FAULT_NONE || fault == FAULT_NO_MEMORY)
            result = done_unless(fault);
        else if (fault != FAULT_HOST)
            result = Py_BuildValue("iII", fault, m->group.address, m->fault_address);
    }
    for (int i = 0; i < BUFFERS; i++)
        PyBuffer_Release(&buffers[i]);
    return result;
}

static PyObject *engine_seed(Engine *self, PyObject *args)
{
    Stream *stream = &self->machine.stream;
    Py_buffer keys;
    if (!PyArg_ParseTuple(args, "y*p", &keys, &stream->is_off))
        return NULL;
    int ok = sized(&keys, sizeof *stream->state * (size_t)self->machine.lanes);
    if (ok)
        memcpy(stream->state, keys.buf, (size_t)keys.len);
    PyBuffer_Release(&keys);
    return ok ? Py_NewRef(Py_None) : NULL;
}

static PyObject *engine_drawn(Engine *self, PyObject *unused)
{
    const Machine *m = &self->machine;
    (void)unused;
    return PyBytes_FromStringAndSize((const char *)m->stream.drawn, 4 * (Py_ssize_t)m->lanes);
}

static PyObject *engine_take_seen(Engine *self, PyObject *unused)
{
    const Machine *m = &self->machine;
    PyObject *list = PyList_New(0);
    (void)unused;
    for (uint32_t i = 0; list && i < m->flash_size / 2; i++) {
        if (!m->decoded[i] || !m->decoded[i]->seen)
            continue;
        PyObject *entry = Py_BuildValue("II", m->flash_start + 2 * i, m->decoded[i]->seen);
        if (!entry || PyList_Append(list, entry))
            Py_CLEAR(list);
        Py_XDECREF(entry);
        m->decoded[i]->seen = 0;
    }
    return list;
}

static PyObject *engine_track(Engine *self, PyObject *args)
{
    Machine *m = &self->machine;
    PyObject *result = NULL;
    unsigned term_limit;
    Py_buffer sources;
    if (!PyArg_ParseTuple(args, "y*I", &sources, &term_limit))
        return NULL;
    if (require_sound(m) && sized(&sources, 4 * (size_t)m->ram_size) &&
        require(term_limit < TERM_LIMIT_BOUND, "too many terms"))
        result = done_unless(start_tracking(m, sources.buf, term_limit));
    PyBuffer_Release(&sources);
    return result;
}

static PyObject *engine_tracked(Engine *self, PyObject *unused)
{
    const Tracker *t = self->machine.tracker;
    (void)unused;
    if (!require(t && t->checks, "nothing is being tracked"))
        return NULL;
    return Py_BuildValue("y#y#y#I", (const char *)t->terms,
                         (Py_ssize_t)(t->term_count * sizeof *t->terms), (const char *)t->checks,
                         (Py_ssize_t)(t->check_count * sizeof *t->checks), (const char *)t->uses,
                         (Py_ssize_t)self->machine.ram_size, t->gate);
}

static PyObject *module_add_noise(PyObject *module, PyObject *args)
{
    Py_buffer samples, keys;
    float sigma;
    int path;
    (void)module;
    if (!PyArg_ParseTuple(args, "w*y*fi", &samples, &keys, &sigma, &path))
        return NULL;
    Py_ssize_t lanes = keys.len / 8; /* two uint32 keys for each lane */
    int ok = require_path(path) &&
             require(sigma > 0 && sigma <= MAX_SIGMA, "sigma is out of range") &&
             require(lanes && lanes <= MAX_LANES && lanes % LANE_STEP == 0 &&
                         samples.len % (2 * lanes) == 0,
                     "expected two keys and one column for each lane");
    if (ok) {
        PyThreadState *thread = PyEval_SaveThread();
        kernels_for(path)->add_noise(samples.buf, (size_t)(samples.len / (2 * lanes)), keys.buf,
                                     sigma, (int)lanes);
        PyEval_RestoreThread(thread);
    }
    PyBuffer_Release(&samples), PyBuffer_Release(&keys);
    return ok ? Py_NewRef(Py_None) : NULL;
}

static PyObject *module_aes_chain(PyObject *module, PyObject *args)
{
    Py_buffer blocks, keys, sbox;
    (void)module;
    if (!PyArg_ParseTuple(args, "w*y*y*", &blocks, &keys, &sbox))
        return NULL;
    int ok = sized(&keys, AES_ROUND_KEY_BYTES) && sized(&sbox, AES_SBOX_BYTES);
    if (ok) {
        PyThreadState *thread = PyEval_SaveThread();
        aes_chain(blocks.buf, (size_t)blocks.len / AES_BLOCK_BYTES, keys.buf, sbox.buf);
        PyEval_RestoreThread(thread);
    }
    PyBuffer_Release(&blocks), PyBuffer_Release(&keys), PyBuffer_Release(&sbox);
    return ok ? Py_NewRef(Py_None) : NULL;
}

/* The cast through void (*)(void) keeps compilers from warning of the differing signatures. */
#define METHOD(name, function, convention)                                                         \
    {                                                                                              \
        name, (PyCFunction)(void (*)(void))function, convention, NULL                              \
    }

static PyMethodDef engine_methods[] = {
    METHOD("reset", engine_reset, METH_NOARGS),
    METHOD("use_timing", engine_use_timing, METH_VARARGS),
    METHOD("write", engine_write, METH_VARARGS),
    METHOD("read", engine_read, METH_VARARGS),
    METHOD("expand", engine_expand, METH_VARARGS),
    METHOD("run", engine_run, METH_VARARGS | METH_KEYWORDS),
    METHOD("seed", engine_seed, METH_VARARGS),
    METHOD("drawn", engine_drawn, METH_NOARGS),
    METHOD("take_seen", engine_take_seen, METH_NOARGS),
    METHOD("track", engine_track, METH_VARARGS),
    METHOD("tracked", engine_tracked, METH_NOARGS),
    {0},
};

static PyType_Slot engine_slots[] = {
    {Py_tp_new, (void *)engine_new},
    {Py_tp_dealloc, (void *)engine_free},
    {Py_tp_methods, engine_methods},
    {0},
};

/* The stable ABI hides the layout of a type, so Python makes ours from this description. */
static PyType_Spec engine_spec = {
    .name = "masklab.capture._engine.Engine",
    .basicsize = sizeof(Engine),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE,
    .slots = engine_slots,
};

/* Returns 0 on success, as Python's PyModule_Add functions do. */
static int add_engine_type(PyObject *module)
{
    PyObject *type = PyType_FromSpec(&engine_spec);
    int status = type ? PyModule_AddType(module, (PyTypeObject *)type) : -1;
    Py_XDECREF(type);
    return status;
}

static PyMethodDef module_methods[] = {
    METHOD("add_noise", module_add_noise, METH_VARARGS),
    METHOD("aes_chain", module_aes_chain, METH_VARARGS),
    {0},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_engine", .m_size = -1,
                                 .m_methods = module_methods};

/* The headers' lists of names go to Python as text, so that it can number them as the C does. */
#define AS_TEXT(name) #name " "
#define AS_LANE_TEXT(name, expression) #name " "
#define ADD_NAMES(list) PyModule_AddStringConstant(module, #list, list(AS_TEXT))
#define ADD_NUMBER(name) PyModule_AddIntConstant(module, #name, name)

PyMODINIT_FUNC PyInit__engine(void)
{
    PyObject *module = PyModule_Create(&definition);
    if (module &&
        (add_engine_type(module) || ADD_NAMES(KINDS) || ADD_NAMES(OPERATIONS) ||
         ADD_NAMES(SHIFTS) || ADD_NAMES(TRAITS) || ADD_NAMES(FIELDS) || ADD_NAMES(FAULTS) ||
         ADD_NUMBER(ABSENT) || ADD_NUMBER(KEEP) || ADD_NUMBER(OLD_REGISTER) ||
         ADD_NUMBER(OLD_MEMORY) || ADD_NUMBER(MARK_ROUND) || ADD_NUMBER(MARK_PUBLIC) ||
         ADD_NUMBER(MARK_FUNCTION) || ADD_NUMBER(MARK_SETUP_END) || ADD_NUMBER(MARK_SETUP) ||
         ADD_NUMBER(SOURCE_STREAM) || ADD_NUMBER(SOURCE_PUBLIC) || ADD_NUMBER(SEEN_BRANCH) ||
         ADD_NUMBER(SEEN_DURATION) || ADD_NUMBER(SEEN_ADDRESS) || ADD_NUMBER(SEEN_CONDITION) ||
         ADD_NUMBER(SEEN_LONG_PRODUCT) || ADD_NUMBER(MAX_CHECKS) || ADD_NUMBER(USE_KEPT) ||
         ADD_NUMBER(USE_VARYING) || ADD_NAMES(TERM_FIELDS) || ADD_NAMES(CHECK_FIELDS) ||
         PyModule_AddStringConstant(module, "TERMS",
                                    LANE_OPERATIONS(AS_LANE_TEXT) OTHER_TERMS(AS_TEXT)) ||
         ADD_NAMES(SIGNALS) || ADD_NUMBER(PATH_WRITERS) || ADD_NUMBER(MAX_LANES) ||
         ADD_NUMBER(LANE_STEP) || PyModule_AddIntConstant(module, "BEST_PATH", best_path())))
        Py_CLEAR(module);
    return module;
}
