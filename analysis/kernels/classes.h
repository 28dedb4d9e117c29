/*
 * Sums of traces by class, and the Walsh-Hadamard transform. Part of sums_common.h.
 *
 * One tile of many rows is copied to the cache. Each class's rows are then added in registers,
 * whole numbers in 16 bits for as many rows as their range allows. For that, a sample of any
 * whole-number type becomes a code: a uint16 that counts up from the type's lowest value.
 */

/* Memory is read fastest in longer pieces, so codes are copied this many tiles at a time. */
#define BAND (3 * CLASS_TILE)
/* The tiles of a band lie this many rows apart, so as not to share the sets of the cache. */
#define PITCH (CLASS_ROWS + 11)
/* How many rows ahead of its use memory is prefetched. */
#define ROWS_AHEAD 8
/* And how many classes ahead their sums are. */
#define CLASSES_AHEAD 6
#define WORD_LANES (sizeof(Words) / sizeof(uint16_t))
/* Repeats a statement for each vector `v` in one row of a tile. */
#define EACH_VECTOR UNROLLED for (size_t v = 0; v < VECTORS; v++)
#define VECTORS (CLASS_TILE / WORD_LANES)

/* One row of a tile. */
typedef uint16_t Codes[CLASS_TILE];
typedef double Reals[CLASS_TILE];

/* What makes the type's lowest value 0. */
TARGET ALWAYS_INLINE int32_t bias_of(SampleType type)
{
    return type == TYPE_INT16 ? 32768 : type == TYPE_INT8 ? 128 : 0;
}

TARGET ALWAYS_INLINE void to_codes(uint16_t *restrict to, const Block *b, size_t at, size_t count)
{
    if (b->type == TYPE_INT16)
        CONVERT(int16_t, bias_of(TYPE_INT16));
    else if (b->type == TYPE_UINT16)
        CONVERT(uint16_t, 0);
    else if (b->type == TYPE_INT8)
        CONVERT(int8_t, bias_of(TYPE_INT8));
    else
        CONVERT(uint8_t, 0);
}

/* Copies a band to [tile][PITCH], padded with zeros. */
TARGET static void load_codes(Codes *codes, const Block *b, size_t at, size_t rows, size_t width)
{
    size_t size = size_of(b->type);
    size_t whole = width / CLASS_TILE, rest = width % CLASS_TILE;

    if (rest)
        memset(codes + whole * PITCH, 0, rows * sizeof *codes);
    for (size_t row = 0; row < rows; row++, at += b->stride) {
        if (row + ROWS_AHEAD < rows) {
            const char *ahead = (const char *)b->samples + (at + ROWS_AHEAD * b->stride) * size;
            for (size_t byte = 0; byte < width * size; byte += CACHE_LINE)
                PREFETCH(ahead + byte);
            PREFETCH(ahead + width * size - 1);
        }
        for (size_t tile = 0; tile < whole; tile++) {
            if (row + ROWS_AHEAD < rows) {
                const uint16_t *ahead = codes[tile * PITCH + row + ROWS_AHEAD];
                PREFETCH(ahead), PREFETCH(ahead + CLASS_TILE / 2);
            }
            to_codes(codes[tile * PITCH + row], b, at + tile * CLASS_TILE, CLASS_TILE);
        }
        if (rest)
            to_codes(codes[whole * PITCH + row], b, at + whole * CLASS_TILE, rest);
    }
}

/* Finds each column's lowest code. Returns the most that any code lies above it, or 1. */
TARGET static uint32_t find_range(Codes *restrict codes, uint16_t *restrict lowest, size_t rows)
{
    Words low[VECTORS], high[VECTORS];
    Codes highest;
    uint16_t range = 1;

    EACH_VECTOR low[v] = high[v] = words_load(codes[0] + v * WORD_LANES);
    for (size_t row = 1; row < rows; row++)
        EACH_VECTOR
        {
            Words some = words_load(codes[row] + v * WORD_LANES);
            low[v] = words_min(low[v], some), high[v] = words_max(high[v], some);
            IN_REGISTER(low[v]);
            IN_REGISTER(high[v]);
        }
    EACH_VECTOR words_store(lowest + v * WORD_LANES, low[v]);
    EACH_VECTOR words_store(highest + v * WORD_LANES, high[v]);
    for (int i = 0; i < CLASS_TILE; i++)
        range = highest[i] - lowest[i] > range ? (uint16_t)(highest[i] - lowest[i]) : range;
    return range;
}

/* Adds code - lowest, and its square, for a few rows. */
TARGET ALWAYS_INLINE void tally_codes(uint32_t *restrict sum, uint32_t *restrict square,
                                      Codes *restrict codes, const uint16_t *restrict lowest,
                                      int rows)
{
    for (int i = 0; i < CLASS_TILE; i++) {
        UNROLLED
        for (int row = 0; row < rows; row++) {
            uint16_t code = (uint16_t)(codes[row][i] - lowest[i]);
            sum[i] += code, square[i] += (uint32_t)code * code;
        }
    }
}

/* Adds the squares of code - lowest + shift. */
TARGET static void add_squares(double *restrict squares, Codes *restrict codes,
                               const uint16_t *restrict lowest, const int32_t *restrict shift,
                               size_t rows, uint32_t range)
{
    /* The squares of this many rows fit 32 bits. */
    size_t run = UINT32_MAX / (range * range);
    for (size_t first = 0; first < rows; first += run) {
        size_t count = rows - first < run ? rows - first : run;
        uint32_t sum[CLASS_TILE] = {0}, square[CLASS_TILE] = {0};
        size_t row = first;
        for (; row + 8 <= first + count; row += 8)
            tally_codes(sum, square, codes + row, lowest, 8);
        for (; row < first + count; row++)
            tally_codes(sum, square, codes + row, lowest, 1);
        for (int i = 0; i < CLASS_TILE; i++)
            /* The sum of (x + shift)^2, from those of x^2 and x. */
            squares[i] += square[i] + shift[i] * (2.0 * sum[i] + (double)count * shift[i]);
    }
}

/* Adds code - lowest + shift to one box's sums. For `run` rows, code - lowest fits 16 bits. */
TARGET static void add_codes(int32_t *restrict sums, Codes *restrict codes,
                             const uint16_t *restrict lowest, const int32_t *restrict shift,
                             const uint16_t *order, const uint16_t *ends, size_t classes,
                             size_t run)
{
    for (size_t value = 0, at = 0; value < classes; value++, sums += CLASS_TILE) {
        for (size_t line = 0; line < CLASS_TILE && value + CLASSES_AHEAD < classes;
             line += CACHE_LINE / sizeof *sums)
            PREFETCH(sums + CLASSES_AHEAD * CLASS_TILE + line);
        while (at < ends[value]) {
            size_t count = ends[value] - at < run ? ends[value] - at : run;
            Words sum[VECTORS];
            Codes partial;
            EACH_VECTOR sum[v] = words_zero();
            size_t stop = at + count;
            for (; at + 2 <= stop; at += 2) {
                const uint16_t *one = codes[order[at]], *other = codes[order[at + 1]];
                EACH_VECTOR sum[v] =
                    words_add(sum[v], words_add(words_load(one + v * WORD_LANES),
                                                words_load(other + v * WORD_LANES)));
                EACH_VECTOR IN_REGISTER(sum[v]);
            }
            for (; at < stop; at++)
                EACH_VECTOR sum[v] =
                    words_add(sum[v], words_load(codes[order[at]] + v * WORD_LANES));
            EACH_VECTOR words_store(partial + v * WORD_LANES, sum[v]);
            /* The sum of the codes may have wrapped round, but that of code - lowest fits. */
            for (int i = 0; i < CLASS_TILE; i++)
                sums[i] += (uint16_t)(partial[i] - (uint32_t)count * lowest[i]) +
                           (int32_t)count * shift[i];
        }
    }
}

/*
 * Adds one tile of whole numbers to every box's sums: `rows` rows from `row`, and `width` columns
 * from `first`.
 */
TARGET static void add_whole(const Classes *c, const Block *b, Codes *codes, size_t row,
                             size_t rows, size_t first, size_t width)
{
    size_t list = row / CLASS_ROWS * c->boxes, size = c->classes * CLASS_TILE;
    int32_t *sums = (int32_t *)c->sums + first * c->boxes * c->classes, shift[CLASS_TILE] = {0};
    Codes lowest;

    uint32_t range = find_range(codes, lowest, rows);
    /* With this shift, code - lowest + shift is the sample less its pivot. */
    for (size_t i = 0; i < width; i++)
        shift[i] = lowest[i] - bias_of(b->type) - (int32_t)c->pivot[first + i];
    add_squares(c->squares + first, codes, lowest, shift, rows, range);
    for (size_t box = 0; box < c->boxes; box++, list++)
        add_codes(sums + box * size, codes, lowest, shift, c->order + list * CLASS_ROWS,
                  c->ends + list * c->classes, c->classes, UINT16_MAX / range);
}

/* The same for floating-point samples, which are added as doubles. */
TARGET static void add_real(const Classes *c, const Block *b, size_t row, size_t rows, size_t first,
                            size_t width)
{
    size_t list = row / CLASS_ROWS * c->boxes;
    double *restrict sums = (double *)c->sums + first * c->boxes * c->classes;
    double *restrict squares = c->squares + first;
    Reals *restrict x = c->scratch;

    if (width < CLASS_TILE)
        memset(x, 0, rows * sizeof *x);
    for (size_t r = 0; r < rows; r++) {
        to_doubles(x[r], b, (row + r) * b->stride + first, width);
        for (size_t i = 0; i < width; i++)
            x[r][i] -= c->pivot[first + i], squares[i] += x[r][i] * x[r][i];
    }
    for (size_t box = 0; box < c->boxes; box++, list++) {
        const uint16_t *order = c->order + list * CLASS_ROWS, *ends = c->ends + list * c->classes;
        for (size_t value = 0, at = 0; value < c->classes; value++, sums += CLASS_TILE)
            for (; at < ends[value]; at++)
                for (int i = 0; i < CLASS_TILE; i++)
                    sums[i] += x[order[at]][i];
    }
}

TARGET static void add_classes(const Classes *c, const Block *b)
{
    int real = b->type == TYPE_DOUBLE || b->type == TYPE_FLOAT;
    for (size_t first = 0; first < b->columns; first += BAND) {
        size_t band = at_most(b->columns - first, BAND);
        for (size_t row = 0; row < b->rows; row += CLASS_ROWS) {
            size_t rows = at_most(b->rows - row, CLASS_ROWS);
            Codes *codes = c->scratch;
            if (!real)
                load_codes(codes, b, row * b->stride + first, rows, band);
            for (size_t at = 0; at < band; at += CLASS_TILE, codes += PITCH) {
                if (real)
                    add_real(c, b, row, rows, first + at, at_most(band - at, CLASS_TILE));
                else
                    add_whole(c, b, codes, row, rows, first + at, at_most(band - at, CLASS_TILE));
            }
        }
    }
}

TARGET static void standardise(float *restrict to, const Spread *s)
{
    for (size_t row = 0; row < s->rows; row++, to += CLASS_TILE) {
        double count = (double)s->counts[row];
        const int32_t *whole = (const int32_t *)s->sums + row * CLASS_TILE;
        const double *real = (const double *)s->sums + row * CLASS_TILE;
        if (s->is_real)
            for (int i = 0; i < CLASS_TILE; i++)
                to[i] = (float)((real[i] - count * s->mean[i]) * s->scale[i]);
        else
            for (int i = 0; i < CLASS_TILE; i++)
                to[i] = (float)((whole[i] - count * s->mean[i]) * s->scale[i]);
    }
}

/* One level of the transform: (a, b) becomes (a + b, a - b). */
TARGET ALWAYS_INLINE void butterflies(float *restrict a, float *restrict b, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        float difference = a[i] - b[i];
        a[i] += b[i], b[i] = difference;
    }
}

/* Two levels in one pass over the memory. */
TARGET ALWAYS_INLINE void double_butterflies(float *restrict a, float *restrict b,
                                             float *restrict c, float *restrict d, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        float p = a[i] + b[i], q = a[i] - b[i], r = c[i] + d[i], s = c[i] - d[i];
        a[i] = p + r, b[i] = q + s, c[i] = p - r, d[i] = q - s;
    }
}

/* Transforms each quarter of the rows, and then joins the four. `rows` is a power of two. */
TARGET static void walsh(float *tile, size_t rows)
{
    if (rows < 2)
        return;
    size_t parts = rows == 2 ? 2 : 4, size = rows / parts * CLASS_TILE;
    for (size_t part = 0; part < parts && rows > parts; part++)
        walsh(tile + part * size, rows / parts);
    if (parts == 2)
        butterflies(tile, tile + size, size);
    else
        double_butterflies(tile, tile + size, tile + 2 * size, tile + 3 * size, size);
}
