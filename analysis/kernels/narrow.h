/*
 * First-order sums of whole numbers that lie within NEAR of their pivot, as 12-bit samples do. Part
 * of sums_common.h. The arithmetic is narrow enough to keep up with memory.
 */

/* NARROW_GROUP such differences fit 16 bits, and the squares of NARROW_ROWS fit 32. */
#define NEAR 4096
#define NARROW_GROUP 8
#define NARROW_ROWS 128
/* Columns are summed a strip at a time, in tiles, and are prefetched COLUMNS_AHEAD before use. */
#define STRIP_COLUMNS 5120
#define STRIP_TILE 64
#define COLUMNS_AHEAD 512

/* The sums of one strip so far. `centre` holds the pivots as whole numbers. */
typedef struct {
    int32_t sum[STRIP_COLUMNS];
    uint32_t squares[STRIP_COLUMNS];
    int16_t centre[STRIP_COLUMNS];
} Strip;

TARGET ALWAYS_INLINE int16_t narrow_sample(const char *row, size_t at, SampleType type)
{
    return type == TYPE_UINT8  ? ((const uint8_t *)row)[at]
           : type == TYPE_INT8 ? ((const int8_t *)row)[at]
                               : ((const int16_t *)row)[at];
}

/*
 * Adds `count` columns of one group of rows. Returns a value under 2 * NEAR if every sample was
 * near.
 */
TARGET ALWAYS_INLINE uint16_t add_strip_tile(Strip *restrict to, const char *const *rows, size_t at,
                                             size_t count, SampleType type)
{
    uint16_t bits = 0;
    for (size_t i = 0; i < count; i++) {
        int16_t sum = 0;
        uint32_t squares = 0;
        UNROLLED
        for (int r = 0; r < NARROW_GROUP; r++) {
            int16_t sample = narrow_sample(rows[r], at + i, type);
            int16_t x = (int16_t)(sample - to->centre[at + i]);
            /* A uint16 with its top bit set was read as negative, so it never counts as near. */
            bits |= (uint16_t)(x + NEAR) | (type == TYPE_UINT16 ? sample & 0x8000 : 0);
            sum = (int16_t)(sum + x), squares += (uint32_t)(x * x);
        }
        to->sum[at + i] += sum, to->squares[at + i] += squares;
    }
    return bits;
}

/*
 * Adds one group of rows, and returns whether every sample was near. `rows` holds that group and
 * then the next, which is prefetched as this one ends.
 */
TARGET ALWAYS_INLINE int add_strip(Strip *to, const char *const *rows, size_t width,
                                   SampleType type)
{
    size_t at = 0, size = size_of(type);
    uint16_t bits = 0;
    for (; at + STRIP_TILE <= width; at += STRIP_TILE) {
        size_t ahead = at + at_most(COLUMNS_AHEAD, width), beyond = ahead >= width;
        for (size_t r = 0; r < NARROW_GROUP; r++)
            for (size_t byte = 0; byte < STRIP_TILE * size; byte += CACHE_LINE)
                PREFETCH(rows[r + beyond * NARROW_GROUP] + (ahead - beyond * width) * size + byte);
        bits |= add_strip_tile(to, rows, at, STRIP_TILE, type);
    }
    return (bits | add_strip_tile(to, rows, at, width - at, type)) < 2 * NEAR;
}

/*
 * Adds up to STRIP_COLUMNS columns of whole groups of rows, and returns 1. Unless all samples are
 * near, it adds nothing and returns 0.
 */
TARGET static int add_narrow(const Sums *s, const Block *b, int cell, const size_t *rows, int count,
                             size_t first, size_t width)
{
    const double *restrict pivot = field(s, cell, 0) + first;
    const char *starts[NARROW_ROWS + NARROW_GROUP];
    _Alignas(64) Strip strip;
    int is_near = 1;

    /* So far from the type's ends, a difference that has wrapped round cannot look near. */
    set_pivots(s, b, cell, rows[0], first, first + width);
    for (size_t i = 0; i < width; i++)
        is_near &= (pivot[i] > INT16_MIN + NEAR) & (pivot[i] < INT16_MAX - NEAR);
    for (size_t i = 0; i < width && is_near; i++)
        strip.centre[i] = (int16_t)pivot[i], strip.sum[i] = 0, strip.squares[i] = 0;
    for (size_t i = 0, stop = is_near ? width : 0; i < stop; i++)
        is_near &= strip.centre[i] == pivot[i];
    for (int r = 0; r < count + NARROW_GROUP; r++)
        starts[r] =
            (const char *)b->samples + (rows[r % count] * b->stride + first) * size_of(b->type);

    for (int r = 0; r < count && is_near; r += NARROW_GROUP)
        is_near = b->type == TYPE_INT16    ? add_strip(&strip, starts + r, width, TYPE_INT16)
                  : b->type == TYPE_UINT16 ? add_strip(&strip, starts + r, width, TYPE_UINT16)
                  : b->type == TYPE_INT8   ? add_strip(&strip, starts + r, width, TYPE_INT8)
                                           : add_strip(&strip, starts + r, width, TYPE_UINT8);
    if (!is_near)
        return 0;
    double *restrict seen = field(s, cell, 1) + first, *restrict sum = field(s, cell, 2) + first;
    double *restrict squares = field(s, cell, 3) + first;
    for (size_t i = 0; i < width; i++)
        seen[i] += count, sum[i] += strip.sum[i], squares[i] += strip.squares[i];
    return 1;
}
