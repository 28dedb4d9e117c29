/*
 * Power sums of traces that are stored one after another. Part of sums_common.h. Rows of one cell
 * are taken GROUP at a time, so that the totals are read and written once for all of them.
 */

#define GROUP 16
/* The columns that are taken at a time. */
#define ROW_TILE 64
#define LINE_SAMPLES (CACHE_LINE / sizeof(int16_t))
#define DOUBLE_LANES (sizeof(Doubles) / sizeof(double))

/*
 * Adds the rows' powers to `to`, whose fields lie `pitch` apart, in whole vectors. The last three
 * arguments are constants when inlined.
 */
TARGET ALWAYS_INLINE void add_powers(double *restrict to, size_t pitch,
                                     const double *restrict pivot, const void *const *rows,
                                     size_t width, int count, int powers, SampleType type)
{
    /* Even and odd rows are summed apart if the registers suffice, so that no sum waits for the
     * last. */
    const int chains = count > 1 && powers < MAX_POWER ? 2 : 1;
    for (size_t i = 0; i < width; i += DOUBLE_LANES) {
        Doubles sums[2][MAX_POWER], power[MAX_POWER / 2], centre = doubles_load(pivot + i);
        /* Each step fetches a line from the next tile of some rows, which spreads out the waiting.
         */
        if (type == TYPE_INT16) {
            size_t share = GROUP * DOUBLE_LANES / LINE_SAMPLES,
                   from = i % LINE_SAMPLES / DOUBLE_LANES * share;
            UNROLLED
            for (size_t r = 0; r < share; r++)
                PREFETCH((const int16_t *)rows[from + r] + i + ROW_TILE);
        }
        UNROLLED
        for (int r = 0; r < count; r++) {
            Doubles *sum = sums[r % chains];
            power[0] = type == TYPE_INT16 ? doubles_convert((const int16_t *)rows[r] + i)
                                          : doubles_load((const double *)rows[r] + i);
            power[0] = doubles_subtract(power[0], centre);
            /* power[k] is x^(k + 1), the product of two powers of about half that degree. */
            UNROLLED
            for (int k = 1; k < powers / 2; k++)
                power[k] = doubles_multiply(power[k / 2], power[(k - 1) / 2]);
            UNROLLED
            for (int k = 0; k < powers; k++) {
                if (k < powers / 2)
                    sum[k] = r < chains ? power[k] : doubles_add(sum[k], power[k]);
                else if (r < chains)
                    sum[k] = doubles_multiply(power[k / 2], power[(k - 1) / 2]);
                else
                    sum[k] = doubles_multiply_add(sum[k], power[k / 2], power[(k - 1) / 2]);
                IN_REGISTER(sum[k]);
            }
        }
        UNROLLED
        for (int k = 0; k < powers; k++) {
            Doubles total = chains == 1 ? sums[0][k] : doubles_add(sums[0][k], sums[1][k]);
            total = doubles_add(doubles_load(to + k * pitch + i), total);
            doubles_store(to + k * pitch + i, total);
        }
    }
}

/* Makes `powers` a constant, so that the compiler unrolls add_powers() for each order. */
TARGET ALWAYS_INLINE void add_any_powers(double *to, size_t pitch, const double *pivot,
                                         const void *const *rows, size_t width, int count,
                                         int powers, SampleType type)
{
    if (powers == 2)
        add_powers(to, pitch, pivot, rows, width, count, 2, type);
    else if (powers == 4)
        add_powers(to, pitch, pivot, rows, width, count, 4, type);
    else if (powers == 6)
        add_powers(to, pitch, pivot, rows, width, count, 6, type);
    else
        add_powers(to, pitch, pivot, rows, width, count, MAX_POWER, type);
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
        set_pivots(s, b, cell, rows[0], first, first + width);
        for (size_t i = 0; i < width; i++)
            seen[i] += count;
        const double *centre = pivot;
        /* The last vector is filled with zeros. */
        if (width % DOUBLE_LANES) {
            centre = memcpy(padded, pivot, width * sizeof *pivot);
            for (size_t i = width; i % DOUBLE_LANES; i++)
                for (int r = 0; r < count; r++)
                    x[r][i] = padded[i] = 0;
        }
        /* Whole vectors of int16 are read in place. All else is first converted to doubles. */
        int direct = count == GROUP && b->type == TYPE_INT16 && width % DOUBLE_LANES == 0;
        for (int r = 0; r < count; r++) {
            size_t at = rows[r] * b->stride + first;
            from[r] = direct ? (const void *)((const int16_t *)b->samples + at) : x[r];
            if (!direct)
                to_doubles(x[r], b, at, width);
        }
        double *to =
            width % DOUBLE_LANES ? memset(sums, 0, sizeof sums) : field(s, cell, 2) + first;
        size_t pitch = width % DOUBLE_LANES ? ROW_TILE : s->columns;
        if (direct)
            add_any_powers(to, pitch, centre, from, width, GROUP, s->powers, TYPE_INT16);
        else if (count == GROUP)
            add_any_powers(to, pitch, centre, from, width, GROUP, s->powers, TYPE_DOUBLE);
        else
            add_any_powers(to, pitch, centre, from, width, 1, s->powers, TYPE_DOUBLE);
        for (int k = 0; k < s->powers && width % DOUBLE_LANES; k++)
            for (size_t i = 0; i < width; i++)
                field(s, cell, 2 + k)[first + i] += sums[k][i];
    }
}

/* How many columns all of these rows have. */
TARGET ALWAYS_INLINE size_t shared_columns(const Block *b, const int64_t *lengths,
                                           const size_t *rows, int count)
{
    size_t shared = b->columns;
    for (int r = 0; r < count; r++)
        shared = at_most(shared, (size_t)lengths[rows[r]]);
    return shared;
}

/* From column `first`, those that a whole group shares go together, and the rest row by row. */
TARGET static void add_in_groups(const Sums *s, const Block *b, const int64_t *lengths, int cell,
                                 const size_t *rows, int count, size_t first)
{
    for (; count > 0; count -= GROUP, rows += GROUP) {
        size_t shared = count < GROUP ? first : shared_columns(b, lengths, rows, GROUP);
        add_group(s, b, cell, rows, GROUP, first, shared);
        for (int r = 0; r < count && r < GROUP; r++)
            add_group(s, b, cell, rows + r, 1, shared, shared_columns(b, lengths, rows + r, 1));
    }
}

/* Adds some rows of one cell: by narrow.h as far as that succeeds, and the rest in doubles. */
TARGET static void add_waiting(const Sums *s, const Block *b, const int64_t *lengths, int cell,
                               const size_t *rows, int count)
{
    int is_whole = b->type != TYPE_DOUBLE && b->type != TYPE_FLOAT;
    int narrow = s->powers == 2 && is_whole ? count - count % NARROW_GROUP : 0;
    size_t done = 0, shared = narrow ? shared_columns(b, lengths, rows, narrow) : 0;

    while (done < shared &&
           add_narrow(s, b, cell, rows, narrow, done, at_most(shared - done, STRIP_COLUMNS)))
        done = at_most(shared, done + STRIP_COLUMNS);
    add_in_groups(s, b, lengths, cell, rows, narrow, done);
    add_in_groups(s, b, lengths, cell, rows + narrow, count - narrow, 0);
}

/* Gathers each cell's rows, and adds them NARROW_ROWS at a time. */
TARGET static void add_rows(const Sums *s, const Block *b, const int64_t *lengths)
{
    for (int cell = 0; cell < CELLS; cell++) {
        size_t rows[NARROW_ROWS] = {0};
        int count = 0;
        for (size_t row = 0; row < b->rows; row++) {
            if (b->cells[row] != cell)
                continue;
            rows[count++] = row;
            if (count == NARROW_ROWS)
                add_waiting(s, b, lengths, cell, rows, count), count = 0;
        }
        add_waiting(s, b, lengths, cell, rows, count);
    }
}
