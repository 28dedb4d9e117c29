/*
 * The loops of the kernels, compiled once for each vector path. The file that includes this defines
 * TARGET, KERNELS, and the vectors Words (uint16) and Doubles with their operations. This file has
 * the helpers, and the headers at its end have the loops.
 *
 * Every path adds in the same order. Power sums of whole numbers are exact while they stay under
 * 2^53.
 */
#include <string.h>

#define CACHE_LINE 64

#ifdef _MSC_VER
#define PREFETCH(address) ((void)(address))
#define UNROLLED
#else
#define PREFETCH(address) __builtin_prefetch(address)
#define UNROLLED _Pragma("GCC unroll 16")
#endif

/* Without this, gcc puts off the additions to an x86 vector, and copies or spills what they need.
 */
#if defined(pairs_repeat) && !defined(_MSC_VER)
#define IN_REGISTER(vector) __asm__ volatile("" : "+v"(vector))
#else
#define IN_REGISTER(vector) ((void)0)
#endif

/* One field of a cell's totals, for all columns. See Sums. */
TARGET ALWAYS_INLINE double *field(const Sums *s, int cell, int number)
{
    return s->totals + (size_t)(cell * (s->powers + 2) + number) * s->columns;
}

/* Copies `count` samples of the block `b`, from index `at`, to `to`, and adds `added` to each. */
#define CONVERT(type, added)                                                                       \
    for (size_t i = 0; i < count; i++)                                                             \
    to[i] = ((const type *)b->samples)[at + i] + (added)

TARGET ALWAYS_INLINE void to_doubles(double *restrict to, const Block *b, size_t at, size_t count)
{
    if (b->type == TYPE_UINT8)
        CONVERT(uint8_t, 0);
    else if (b->type == TYPE_INT8)
        CONVERT(int8_t, 0);
    else if (b->type == TYPE_UINT16)
        CONVERT(uint16_t, 0);
    else if (b->type == TYPE_INT16)
        CONVERT(int16_t, 0);
    else if (b->type == TYPE_FLOAT)
        CONVERT(float, 0);
    else
        memcpy(to, (const double *)b->samples + at, count * sizeof *to);
}

TARGET ALWAYS_INLINE size_t at_most(size_t count, size_t limit)
{
    return count < limit ? count : limit;
}

/* The bytes in a sample whose type is a whole number. */
TARGET ALWAYS_INLINE size_t size_of(SampleType type)
{
    return type == TYPE_INT16 || type == TYPE_UINT16 ? 2 : 1;
}

/* A column that the cell has not seen takes its pivot from this row. Such columns are the last. */
TARGET ALWAYS_INLINE void set_pivots(const Sums *s, const Block *b, int cell, size_t row,
                                     size_t first, size_t stop)
{
    size_t unseen = stop;
    while (unseen > first && field(s, cell, 1)[unseen - 1] == 0)
        unseen--;
    if (unseen < stop)
        to_doubles(field(s, cell, 0) + unseen, b, row * b->stride + unseen, stop - unseen);
}

#include "classes.h"
#include "columns.h"
#include "narrow.h"
#include "rows.h"
#include "vitals.h"
#ifdef pairs_multiply_add
#include "products.h"
#else
#define add_products NULL
#endif

const SumKernels KERNELS = {add_rows, add_columns,  add_classes, standardise,
                            walsh,    add_products, take_vitals};
