/*
 * Power sums of traces that are stored sample by sample. Part of sums_common.h.
 *
 * add_column() takes any column, in doubles. Most columns of simulated traces are small whole
 * numbers, and those are summed faster in a Tally of integers.
 */

/* A sum is made in this many parts, so that it vectorises and has one order on every path. */
#define PARTIALS 8
/* MAX_ROWS squares of differences up to this fit 31 bits. */
#define NARROW_RANGE 2047
/* The columns in one Tally. */
#define COLUMN_TILE 64

/* The block's rows sorted by cell, and each cell as a mask over the rows. */
typedef struct {
    int count[CELLS];
    uint16_t rows[CELLS][MAX_ROWS];
    int16_t mask[CELLS][MAX_ROWS];
} Partition;

/* Counts the cell's rows in a column, and returns its pivot there. */
TARGET ALWAYS_INLINE double enter(const Sums *s, int cell, size_t column, int count, double first)
{
    double *pivot = field(s, cell, 0) + column, *seen = field(s, cell, 1) + column;
    if (*seen == 0)
        *pivot = first;
    *seen += count;
    return *pivot;
}

/* Adds one column of any type, with any number of powers. */
TARGET static void add_column(const Sums *s, const Block *b, const Partition *p, size_t column)
{
    double all[MAX_ROWS], x[MAX_ROWS + PARTIALS], power[MAX_ROWS + PARTIALS];

    to_doubles(all, b, column * b->stride, b->rows);
    for (int cell = 0; cell < CELLS; cell++) {
        int count = p->count[cell], padded = (count + PARTIALS - 1) / PARTIALS * PARTIALS;
        if (!count)
            continue;
        double pivot = enter(s, cell, column, count, all[p->rows[cell][0]]);
        for (int i = 0; i < count; i++)
            power[i] = x[i] = all[p->rows[cell][i]] - pivot;
        for (int i = count; i < count + PARTIALS; i++)
            power[i] = x[i] = 0;
        for (int k = 1; k <= s->powers; k++) {
            double partial[PARTIALS] = {0}, total = 0;
            for (int i = 0; i < padded; i += PARTIALS)
                for (int j = 0; j < PARTIALS; j++)
                    partial[j] += power[i + j], power[i + j] *= x[i + j];
            for (int j = 0; j < PARTIALS; j++)
                total += partial[j];
            field(s, cell, 1 + k)[column] += total;
        }
    }
}

/* Fills x with an integer column less its first value, and returns a bound on their range. */
TARGET ALWAYS_INLINE int centre(int16_t *restrict x, const Block *b, size_t column, int32_t *base)
{
    int rows = (int)b->rows;
    if (b->type == TYPE_UINT8) {
        const uint8_t *restrict from = (const uint8_t *)b->samples + column * b->stride;
        uint8_t differs = 0;
        for (int i = 0; i < rows; i++)
            differs |= (uint8_t)(from[i] ^ from[0]);
        *base = from[0];
        if (!differs)
            return 0;
        for (int i = 0; i < rows; i++)
            x[i] = (int16_t)(from[i] - from[0]);
        return 255; /* the widest range of a uint8 */
    }
    const int16_t *restrict from = (const int16_t *)b->samples + column * b->stride;
    int16_t lowest = from[0], highest = from[0];
    for (int i = 0; i < rows; i++) {
        lowest = from[i] < lowest ? from[i] : lowest;
        highest = from[i] > highest ? from[i] : highest;
        x[i] = (int16_t)(from[i] - from[0]);
    }
    *base = from[0];
    return highest - lowest;
}

/*
 * Some columns' sums and sums of squares about `base`, which is each column's first value. `taken`
 * is 0 where add_column() did the work.
 */
typedef struct {
    int32_t base[COLUMN_TILE], taken[COLUMN_TILE];
    int32_t sum[CELLS][COLUMN_TILE], squares[CELLS][COLUMN_TILE];
} Tally;

/*
 * Sums the centred column `x` by cell, into place `at` of the tally. The last cell's squares need
 * no mask: they are what the others leave of the total.
 */
TARGET ALWAYS_INLINE void tally_column(Tally *t, int at, const int16_t *x, const Partition *p,
                                       int rows)
{
    int32_t sum[CELLS] = {0}, squares[CELLS] = {0};
    for (int i = 0; i < rows; i++) {
        for (int cell = 0; cell < CELLS; cell++) {
            sum[cell] += x[i] * p->mask[cell][i]; /* a mask is -1, so this is negated below */
            squares[cell] += x[i] * (int16_t)(cell < CELLS - 1 ? x[i] & p->mask[cell][i] : x[i]);
        }
    }
    for (int cell = 0; cell < CELLS - 1; cell++)
        squares[CELLS - 1] -= squares[cell];
    for (int cell = 0; cell < CELLS; cell++)
        t->sum[cell][at] = -sum[cell], t->squares[cell][at] = squares[cell];
}

/* Moves a tally to each cell's pivot and adds it. Only constant columns come with higher powers. */
TARGET ALWAYS_INLINE void add_tally(const Sums *s, const Tally *t, int cell, double count,
                                    size_t first, int width)
{
    double *restrict pivot = field(s, cell, 0) + first, *restrict seen = field(s, cell, 1) + first;
    double *restrict sum = field(s, cell, 2) + first, *restrict squares = field(s, cell, 3) + first;
    double shift[COLUMN_TILE], power[COLUMN_TILE];

    for (int i = 0; i < width; i++)
        if (seen[i] == 0)
            pivot[i] = t->base[i];
    for (int i = 0; i < width; i++) {
        shift[i] = (t->base[i] - pivot[i]) * t->taken[i];
        power[i] = count * shift[i] * shift[i];
        seen[i] += count * t->taken[i];
        sum[i] += t->sum[cell][i] + count * shift[i];
        squares[i] += t->squares[cell][i] + 2 * shift[i] * t->sum[cell][i] + power[i];
    }
    for (int k = 3; k <= s->powers; k++)
        for (int i = 0; i < width; i++)
            field(s, cell, 1 + k)[first + (size_t)i] += power[i] *= shift[i];
}

/* Integer columns that are constant, or narrow and of first order, go through a tally. */
TARGET static void add_columns(const Sums *s, const Block *b)
{
    Partition p = {{0}, {{0}}, {{0}}};
    for (size_t row = 0; row < b->rows; row++) {
        int cell = b->cells[row];
        p.rows[cell][p.count[cell]++] = (uint16_t)row;
        p.mask[cell][row] = -1;
    }
    for (size_t first = 0; first < b->columns; first += COLUMN_TILE) {
        int width = b->columns - first < COLUMN_TILE ? (int)(b->columns - first) : COLUMN_TILE;
        Tally t = {{0}, {0}, {{0}}, {{0}}};
        for (int at = 0; at < width; at++) {
            int16_t x[MAX_ROWS];
            size_t column = first + (size_t)at;
            int range =
                b->type == TYPE_DOUBLE ? NARROW_RANGE + 1 : centre(x, b, column, &t.base[at]);
            t.taken[at] = range <= (s->powers == 2 ? NARROW_RANGE : 0);
            if (!t.taken[at])
                add_column(s, b, &p, column);
            else if (range)
                tally_column(&t, at, x, &p, (int)b->rows);
        }
        for (int cell = 0; cell < CELLS; cell++)
            if (p.count[cell])
                add_tally(s, &t, cell, p.count[cell], first, width);
    }
}
