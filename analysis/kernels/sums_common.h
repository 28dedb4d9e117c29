/*
 * The loops. The file that includes this defines TARGET, KERNELS, and the vectors Words (uint16)
 * and Doubles with their operations. Every path adds in the same order. Power sums of whole numbers
 * are exact while they stay under 2^53.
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

TARGET ALWAYS_INLINE double *field(const Sums *s, int cell, int number)
{
    return s->totals + (size_t)(cell * (s->powers + 2) + number) * s->columns;
}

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

#include "classes.h"
#include "columns.h"
#include "rows.h"
#ifdef pairs_multiply_add
#include "products.h"
#else
#define add_products NULL
#endif

const SumKernels KERNELS = {add_rows, add_columns, add_classes, standardise, walsh, add_products};
