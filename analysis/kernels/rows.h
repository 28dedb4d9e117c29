/*
 * Power sums of traces that are stored one after another. Part of sums_common.h. Rows of one cell
 * are taken GROUP at a time, so that the totals are read and written once for all of them.
 */

#define GROUP 16
#define ROW_TILE 128
#define DOUBLE_LANES (sizeof(Doubles) / sizeof(double))

/* Sums the rows' powers in whole vectors. The last three arguments are constants when inlined. */
TARGET ALWAYS_INLINE void add_powers(double (*restrict to)[ROW_TILE], const double *restrict pivot,
                                     const void *const *rows, size_t width, int count, int powers,
                                     SampleType type)
{
    for (size_t i = 0; i < width; i += DOUBLE_LANES) {
        Doubles sum[MAX_POWER], power[MAX_POWER], centre = doubles_load(pivot + i);
        UNROLLED
        for (int r = 0; r < count; r++) {
            power[0] = type == TYPE_INT16 ? doubles_convert((const int16_t *)rows[r] + i)
                                          : doubles_load((const double *)rows[r] + i);
            power[0] = doubles_subtract(power[0], centre);
            UNROLLED
            for (int k = 1; k < powers; k++)
                power[k] = doubles_multiply(power[k / 2], power[(k - 1) / 2]);
            UNROLLED
            for (int k = 0; k < powers; k++)
                sum[k] = r ? doubles_add(sum[k], power[k]) : power[k];
        }
        UNROLLED
        for (int k = 0; k < powers; k++)
            doubles_store(to[k] + i, sum[k]);
    }
}

TARGET ALWAYS_INLINE void add_any_powers(double (*to)[ROW_TILE], const double *pivot,
                                         const void *const *rows, size_t width, int count,
                                         int powers, SampleType type)
{
    if (powers == 2)
        add_powers(to, pivot, rows, width, count, 2, type);
    else if (powers == 4)
        add_powers(to, pivot, rows, width, count, 4, type);
    else if (powers == 6)
        add_powers(to, pivot, rows, width, count, 6, type);
    else
        add_powers(to, pivot, rows, width, count, MAX_POWER, type);
}

/* First order in 32-bit integers, which is faster. It adds nothing, and fails, if they overflow. */
TARGET ALWAYS_INLINE int add_small(double *restrict sums, double *restrict squares,
                                   const double *restrict pivot, const void *const *rows,
                                   size_t width)
{
    int32_t sum[ROW_TILE];
    uint32_t square[ROW_TILE], bits = 0;
    int32_t centre[ROW_TILE], odd = 0;
    for (size_t i = 0; i < width; i++)
        odd |= !(pivot[i] >= INT16_MIN) | !(pivot[i] <= INT16_MAX);
    if (odd)
        return 0;
    for (size_t i = 0; i < width; i++)
        centre[i] = (int32_t)pivot[i], odd |= centre[i] != pivot[i];
    for (size_t i = 0; i < width; i++) {
        int32_t first = 0;
        uint32_t second = 0;
        UNROLLED
        for (int r = 0; r < GROUP; r++) {
            int32_t x = ((const int16_t *)rows[r])[i] - centre[i];
            uint32_t power = (uint32_t)x * (uint32_t)x;
            first += x, second += power, bits |= power;
        }
        sum[i] = first, square[i] = second;
    }
    if (odd || bits > INT32_MAX / GROUP)
        return 0;
    for (size_t i = 0; i < width; i++)
        sums[i] += sum[i], squares[i] += (int32_t)square[i];
    return 1;
}

/* Adds columns `first` to `stop` of GROUP rows, or of one. */
TARGET static void add_group(const Sums *s, const Block *b, int cell, const size_t *rows, int count,
                             size_t first, size_t stop)
{
    _Alignas(64) double x[GROUP][ROW_TILE], sums[MAX_POWER][ROW_TILE], padded[ROW_TILE];
    const void *from[GROUP];

    for (; first < stop; first += ROW_TILE) {
        size_t width = stop - first < ROW_TILE ? stop - first : ROW_TILE;
        double *restrict pivot = field(s, cell, 0) + first;
        double *restrict seen = field(s, cell, 1) + first;
        if (seen[width - 1] == 0) { /* no column is seen more often than those before it */
            to_doubles(x[0], b, rows[0] * b->stride + first, width);
            for (size_t i = 0; i < width; i++)
                pivot[i] = seen[i] == 0 ? x[0][i] : pivot[i];
        }
        for (size_t i = 0; i < width; i++)
            seen[i] += count;
        const double *centre = pivot;
        if (width % DOUBLE_LANES) {
            centre = memcpy(padded, pivot, width * sizeof *pivot);
            for (size_t i = width; i % DOUBLE_LANES; i++)
                for (int r = 0; r < count; r++)
                    x[r][i] = padded[i] = 0;
        }
        int direct = count == GROUP && b->type == TYPE_INT16 && width % DOUBLE_LANES == 0;
        for (int r = 0; r < count; r++) {
            size_t at = rows[r] * b->stride + first;
            from[r] = direct ? (const void *)((const int16_t *)b->samples + at) : x[r];
            if (!direct)
                to_doubles(x[r], b, at, width);
            else if (first + 2 * ROW_TILE <= stop)
                for (size_t i = ROW_TILE; i < 2 * ROW_TILE; i += CACHE_LINE / sizeof(int16_t))
                    PREFETCH((const int16_t *)from[r] + i);
        }
        if (direct && s->powers == 2 &&
            add_small(field(s, cell, 2) + first, field(s, cell, 3) + first, pivot, from, width))
            continue;
        if (direct)
            add_any_powers(sums, centre, from, width, GROUP, s->powers, TYPE_INT16);
        else if (count == GROUP)
            add_any_powers(sums, centre, from, width, GROUP, s->powers, TYPE_DOUBLE);
        else
            add_any_powers(sums, centre, from, width, 1, s->powers, TYPE_DOUBLE);
        for (int k = 0; k < s->powers; k++) {
            double *restrict total = field(s, cell, 2 + k) + first;
            for (size_t i = 0; i < width; i++)
                total[i] += sums[k][i];
        }
    }
}

/* The columns that a whole group shares go together, and the rest row by row. */
TARGET static void add_waiting(const Sums *s, const Block *b, const int64_t *lengths, int cell,
                               const size_t *rows, int count)
{
    size_t stop[GROUP], shared = count == GROUP ? b->columns : 0;
    for (int r = 0; r < count; r++) {
        stop[r] = (size_t)lengths[rows[r]] < b->columns ? (size_t)lengths[rows[r]] : b->columns;
        shared = stop[r] < shared ? stop[r] : shared;
    }
    add_group(s, b, cell, rows, GROUP, 0, shared);
    for (int r = 0; r < count; r++)
        add_group(s, b, cell, rows + r, 1, shared, stop[r]);
}

TARGET static void add_rows(const Sums *s, const Block *b, const int64_t *lengths)
{
    for (int cell = 0; cell < CELLS; cell++) {
        size_t rows[GROUP] = {0};
        int count = 0;
        for (size_t row = 0; row < b->rows; row++) {
            if (b->cells[row] != cell)
                continue;
            rows[count++] = row;
            if (count == GROUP)
                add_waiting(s, b, lengths, cell, rows, count), count = 0;
        }
        add_waiting(s, b, lengths, cell, rows, count);
    }
}
