/* The vital signs of each trace, for the health check. Part of sums_common.h. */

/* The extremes of so many rows are compared with the bounds at once. */
#define BOUNDED_ROWS 8
/* The partial sums in weighted_sum(). */
#define VITAL_LANES 8

/*
 * Defines two functions for one type of sample. leaves_bounds_NAME() tells whether any of the rows
 * has a sample outside its column's bounds. watch_NAME() gives a row's watched samples less their
 * centres, and tells whether those samples are all equal.
 */
#define VITALS_OF(name, Sample, Flag, Real)                                                        \
    TARGET static int leaves_bounds_##name(const Vitals *v, const void *const *rows, size_t width) \
    {                                                                                              \
        const Sample *restrict low = v->low, *restrict high = v->high;                             \
        Flag outside = 0;                                                                          \
        for (size_t i = 0; i < width; i++) {                                                       \
            Sample least = ((const Sample *)rows[0])[i], most = least;                             \
            UNROLLED                                                                               \
            for (int r = 1; r < BOUNDED_ROWS; r++) {                                               \
                Sample x = ((const Sample *)rows[r])[i];                                           \
                least = x < least ? x : least;                                                     \
                most = x > most ? x : most;                                                        \
            }                                                                                      \
            outside |= (Flag)((least < low[i]) | (most > high[i]));                                \
        }                                                                                          \
        return outside != 0;                                                                       \
    }                                                                                              \
                                                                                                   \
    TARGET static int watch_##name(float *restrict to, const Vitals *v, const Sample *row)         \
    {                                                                                              \
        Sample x[MAX_WATCHED];                                                                     \
        int is_flat = 1;                                                                           \
        for (size_t i = 0; i < v->watched; i++)                                                    \
            x[i] = row[v->columns[i]];                                                             \
        for (size_t i = 0; i < v->watched; i++)                                                    \
            to[i] = (float)((Real)x[i] - (Real)v->centres[i]);                                     \
        for (size_t i = 1; i < v->watched && is_flat; i++)                                         \
            is_flat = x[i] == x[0];                                                                \
        return is_flat;                                                                            \
    }

VITALS_OF(uint8, uint8_t, uint8_t, float)
VITALS_OF(int8, int8_t, uint8_t, float)
VITALS_OF(uint16, uint16_t, uint16_t, float)
VITALS_OF(int16, int16_t, uint16_t, float)
VITALS_OF(float, float, uint32_t, float)
VITALS_OF(double, double, uint64_t, double)

/* Calls the version of `function` that VITALS_OF defined for this type. */
#define FOR_TYPE(type, function, ...)                                                              \
    ((type) == TYPE_UINT8    ? function##_uint8(__VA_ARGS__)                                       \
     : (type) == TYPE_INT8   ? function##_int8(__VA_ARGS__)                                        \
     : (type) == TYPE_UINT16 ? function##_uint16(__VA_ARGS__)                                      \
     : (type) == TYPE_INT16  ? function##_int16(__VA_ARGS__)                                       \
     : (type) == TYPE_FLOAT  ? function##_float(__VA_ARGS__)                                       \
                             : function##_double(__VA_ARGS__))

/* The sum of weight * (x - shift), or of its square. All paths add in the same order. */
TARGET ALWAYS_INLINE float weighted_sum(const float *x, const float *weights, float shift,
                                        int squared)
{
    float lanes[VITAL_LANES] = {0}, sum = 0;
    for (int i = 0; i < MAX_WATCHED; i += VITAL_LANES)
        for (int j = 0; j < VITAL_LANES; j++) {
            float term = weights[i + j] * (x[i + j] - shift);
            lanes[j] += squared ? term * term : term;
        }
    for (int j = 0; j < VITAL_LANES; j++)
        sum += lanes[j];
    return sum;
}

/*
 * A hash of the watched samples: two 32-bit sums of their scrambled bits. A multiple of 2^32 over
 * the golden ratio makes the scrambling differ from place to place. The two multipliers are those
 * of MurmurHash3's finaliser.
 */
TARGET ALWAYS_INLINE uint64_t fingerprint(const float *x)
{
    uint32_t bits[MAX_WATCHED], upper = 0, lower = 0;
    memcpy(bits, x, sizeof bits);
    for (uint32_t i = 0; i < MAX_WATCHED; i++) {
        uint32_t word = bits[i] + i * 0x9E3779B9u;
        word = (word ^ word >> 16) * 0x85EBCA6Bu;
        word = (word ^ word >> 13) * 0xC2B2AE35u;
        upper += word ^ word >> 16;
        lower += word ^ word >> 7;
    }
    return (uint64_t)upper << 32 | lower;
}

TARGET static void take_vitals(const Vitals *v, const Block *b, size_t item_size)
{
    float deviations[MAX_WATCHED] = {0};
    for (size_t first = 0; first < b->rows; first += BOUNDED_ROWS) {
        size_t count = at_most(b->rows - first, BOUNDED_ROWS);
        /* Past the block's end, its last row stands in. */
        const void *rows[BOUNDED_ROWS];
        for (size_t r = 0; r < BOUNDED_ROWS; r++)
            rows[r] =
                (const char *)b->samples + at_most(first + r, b->rows - 1) * b->stride * item_size;
        int outside = FOR_TYPE(b->type, leaves_bounds, v, rows, b->columns);
        for (size_t r = 0; r < count; r++) {
            size_t row = first + r;
            int is_flat = FOR_TYPE(b->type, watch, deviations, v, rows[r]);
            v->levels[row] = weighted_sum(deviations, v->level_weights, 0, 0);
            v->energies[row] = weighted_sum(deviations, v->energy_weights, v->levels[row], 1);
            v->fingerprints[row] = fingerprint(deviations);
            int is_usual = v->levels[row] >= v->limits[0] && v->levels[row] <= v->limits[1] &&
                           v->energies[row] <= v->limits[2];
            v->suspect[row] = outside || is_flat || !is_usual;
        }
    }
}
