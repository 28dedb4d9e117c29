/* The kernels for any processor: the loops of sums_common.h on vectors in plain C. */
#include <string.h>

#include "sums.h"

#define TARGET
#define KERNELS portable_sums

/* Vectors of 128 bits. The compiler may map them to SSE2. */
typedef struct {
    uint16_t lane[8];
} Words;
typedef struct {
    double lane[2];
} Doubles;

/* Defines name(...), which returns a Vector whose lane i is `result`. */
#define LANEWISE(Vector, name, result, ...)                                                        \
    ALWAYS_INLINE Vector name(__VA_ARGS__)                                                         \
    {                                                                                              \
        Vector v;                                                                                  \
        for (size_t i = 0; i < sizeof v / sizeof v.lane[0]; i++)                                   \
            v.lane[i] = result;                                                                    \
        return v;                                                                                  \
    }

LANEWISE(Words, words_zero, 0, void)
LANEWISE(Words, words_load, from[i], const uint16_t *from)
LANEWISE(Words, words_add, (uint16_t)(a.lane[i] + b.lane[i]), Words a, Words b)
LANEWISE(Words, words_min, a.lane[i] < b.lane[i] ? a.lane[i] : b.lane[i], Words a, Words b)
LANEWISE(Words, words_max, a.lane[i] > b.lane[i] ? a.lane[i] : b.lane[i], Words a, Words b)
#define words_store(to, x) memcpy(to, &(x), sizeof(Words))

LANEWISE(Doubles, doubles_load, from[i], const double *from)
LANEWISE(Doubles, doubles_convert, from[i], const int16_t *from)
LANEWISE(Doubles, doubles_add, a.lane[i] + b.lane[i], Doubles a, Doubles b)
LANEWISE(Doubles, doubles_subtract, a.lane[i] - b.lane[i], Doubles a, Doubles b)
LANEWISE(Doubles, doubles_multiply, (a.lane[i]) * b.lane[i], Doubles a, Doubles b)
#define doubles_store(to, x) memcpy(to, &(x), sizeof(Doubles))

/* The vector paths round once. Where only a slow library call could do so, the last bit differs. */
#ifdef __FP_FAST_FMA
LANEWISE(Doubles, doubles_multiply_add, __builtin_fma(a.lane[i], b.lane[i], sum.lane[i]),
         Doubles sum, Doubles a, Doubles b)
#else
#define doubles_multiply_add(sum, a, b) doubles_add(sum, doubles_multiply(a, b))
#endif

#include "sums_common.h"
