/*
 * Runs every kernel of one vector path beside the portable one. For AVX-512 it has no operating
 * system, and prints to Bochs.
 */
#include <stdio.h>
#include <string.h>

#include "kernels.h"
#include "sums.h"

#if HAVE_NEON_PATH
#define OTHER(name) neon_##name
#define OTHER_PATH PATH_NEON
#define print(text) fputs(text, stdout)
static double spare_memory[CLASS_ROWS * CLASS_TILE];
#else
#define OTHER(name) avx512_##name
#define OTHER_PATH PATH_AVX512
#define print(text) emit(0xe9, text)
#define spare_memory ((void *)0x100000) /* mapped, and far below the stack */

static void emit(uint16_t port, const char *text)
{
    for (; *text; text++)
        __asm__ volatile("outb %0, %1" : : "a"(*text), "d"(port));
}
#endif

static void report(const char *name, int same)
{
    print(same ? "same " : "DIFFERENT "), print(name), print("\n");
}

static uint32_t next(void)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(state >> 32);
}

static uint32_t words[16][MAX_LANES];
static uint8_t cells[MAX_LANES];
static int64_t lengths[MAX_LANES];
static float tiles[16 * CLASS_TILE];
static union {
    uint32_t words[16][MAX_LANES];
    int16_t samples[MAX_LANES * 8];
    uint8_t bytes[MAX_LANES];
    Tally tallies[CELLS];
    double totals[CELLS * 10 * 70];
    struct {
        double squares[2 * CLASS_TILE], sums[2 * 4 * CLASS_TILE];
    } classes;
    float tiles[32 * CLASS_TILE];
} out[2];

static const Kernels *const engines[2] = {&portable_kernels, &OTHER(kernels)};
static const SumKernels *const sums[2] = {&portable_sums, &OTHER(sums)};

/* Runs the statements for both paths, as `p`, and compares what they leave in out[p]. */
#define COMPARE(name, ...)                                                                         \
    do {                                                                                           \
        memset(out, 0, sizeof out);                                                                \
        for (int p = 0; p < 2; p++) {                                                              \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
        report(name, memcmp(&out[0], &out[1], sizeof out[0]) == 0);                                \
    } while (0)

static void compare_engine(int lanes)
{
    Distance terms[5];
    for (int i = 0; i < 5; i++)
        terms[i] = (Distance){words[i], i % 2 ? words[i + 5] : NULL, next(), 127 - 31 * i, 0};
    for (int op = 0; op < LANE_OPERATION_COUNT; op++)
        COMPARE("operation",
                engines[p]->with_lanes[op](out[p].words[0], words[0], words[15], lanes),
                engines[p]->with_constant[op](out[p].words[1], words[0], 13, lanes),
                engines[p]->with_constant[op](out[p].words[2], words[0], 32, lanes));
    COMPARE("weigh",
            for (int i = 0; i < 2; i++) engines[p]->weigh(out[p].samples, terms, 5, 99, lanes));
    COMPARE("count", for (int i = 0; i < 5; i++) engines[p]->count(out[p].bytes, &terms[i], lanes));
    static Cells lane_cells;
    static uint8_t bits[2][MAX_LANES];
    for (int i = 0; i < lanes; i++) {
        lane_cells.masks[cells[i]][i] = i % 7 ? 0xff : 0;
        bits[0][i] = next() % 33, bits[1][i] = 32;
    }
    COMPARE("tally", for (int i = 0; i < 2; i++) engines[p]->tally(out[p].tallies, bits[i],
                                                                   &lane_cells, lanes));
    COMPARE("noise", engines[p]->add_noise(out[p].samples, 7, words[0], 32, lanes));
    COMPARE("chacha", memcpy(out[p].words, words, sizeof words),
            engines[p]->chacha(out[p].words, lanes));
    COMPARE("control", engines[p]->weigh(out[p].samples, terms, 4 + p, 0, lanes));
}

static void compare_sums(SampleType type, int powers)
{
    Block columns = {words, type, 203, 70, 203, cells}, rows = {words, type, 203, 70, 70, cells};
    COMPARE("columns", sums[p]->add_columns(&(Sums){out[p].totals, 70, powers}, &columns));
    COMPARE("rows", sums[p]->add_rows(&(Sums){out[p].totals, 70, powers}, &rows, lengths));
}

/* Every other row goes to class 0 or 1, and classes 2 and 3 stay empty. */
static void compare_classes(SampleType type)
{
    static uint16_t order[CLASS_ROWS], ends[4] = {20, 40, 40, 40};
    static double pivot[2 * CLASS_TILE];
    static int64_t counts[4] = {20, 20, 0, 0};
    for (int i = 0; i < 40; i++)
        order[i] = (uint16_t)(i % 20 * 2 + i / 20), pivot[i] = i;
    Block rows = {words[8], type, 40, 70, 70, NULL};
    COMPARE("classes",
            sums[p]->add_classes(&(Classes){out[p].classes.sums, pivot, out[p].classes.squares, 1,
                                            4, order, ends, spare_memory},
                                 &rows));
    COMPARE("standardise",
            sums[p]->standardise(out[p].tiles, &(Spread){words, 0, 4, counts, pivot, pivot}));
}

#if HAVE_X86_PATHS
/* The portable path has no such kernel, so the other side is plain arithmetic on two of the terms.
 */
static void compare_products(void)
{
    static double gram[TERM_STEP][TERM_STEP];
    static int32_t terms[(ROW_PAIRS + 1) * TERM_STEP];
    static int16_t x[201][10];
    double expected = 0;
    for (int row = 0; row < 201; row++) {
        for (int i = 0; i < 10; i++)
            x[row][i] = (int16_t)(next() % 8191 - 4095);
        expected += x[row][2] * (x[row][9] * x[row][9] / DIGIT);
    }
    avx512_sums.add_products(gram[0], terms, TERM_STEP, &(Block){x, TYPE_INT16, 201, 10, 10, NULL});
    report("products", gram[0][0] == 201 && gram[3][30] == expected);
}

#endif

static void compare_all(void)
{
    report("dispatch", best_path() == OTHER_PATH);
    for (int i = 0; i < MAX_LANES; i++) {
        for (int j = 0; j < 15; j++)
            words[j][i] = next() & (j < 8 ? 0xffffffff : 0x03ff03ff);
        words[15][i] = i % 3 ? next() % 40 : next();
        cells[i] = next() % CELLS, lengths[i] = next() % 80;
    }
    for (int i = 0; i < 16 * CLASS_TILE; i++)
        tiles[i] = (float)(int32_t)next();
    compare_engine(LANE_STEP);
    compare_engine(MAX_LANES);
    for (int powers = 2; powers <= 6; powers += 4)
        compare_sums(TYPE_UINT8, powers), compare_sums(TYPE_INT16, powers);
    for (int i = 0; i < MAX_LANES; i++)
        lengths[i] = 64;
    compare_sums(TYPE_INT16, 2), compare_sums(TYPE_INT16, 8);
    for (int i = 0; i < 8 * MAX_LANES; i++)
        words[i / MAX_LANES][i % MAX_LANES] &= 0x03ff03ff;
    compare_sums(TYPE_INT16, 2);
    compare_classes(TYPE_UINT8), compare_classes(TYPE_INT16);
    COMPARE("walsh", memcpy(out[p].tiles, tiles, sizeof tiles), sums[p]->walsh(out[p].tiles, 8));
}

#if HAVE_NEON_PATH
int main(void)
{
    compare_all();
    print("finished\n");
}
#else
__attribute__((section(".text.start"))) void start(void)
{
    compare_all();
    compare_products();
    print("finished\n");
    emit(0x8900, "Shutdown");
}
#endif
