/*
 * Exact sums of all products of (1, x, x^2), for the bivariate test of small whole numbers. Part of
 * sums_common.h. A square is cut into two 12-bit digits, so that one instruction multiplies and
 * adds the terms of two rows in 16 bits. Only the x86 paths have it.
 */

/* Products are made in blocks of STRIP by PANEL terms, whose sums stay in registers. */
#define PAIR_LANES (sizeof(Words) / sizeof(int32_t))
#define PANEL (2 * PAIR_LANES)
#define STRIP 4

/* The same term of two rows, as the halves of one word. */
TARGET ALWAYS_INLINE int32_t pair_of(int32_t first, int32_t second)
{
    return (int32_t)((uint16_t)first | (uint32_t)second << 16);
}

/* The terms of two rows. A missing second row is the first again, times `present`, which is 0. */
TARGET ALWAYS_INLINE void pair_terms(int32_t *restrict to, const int16_t *restrict first,
                                     const int16_t *restrict second, int present, size_t columns)
{
    to[0] = pair_of(1, present);
    for (size_t i = 0; i < columns; i++) {
        int32_t a = first[i], b = second[i] * present;
        to[1 + i] = pair_of(a, b);
        to[1 + columns + i] = pair_of(a * a % DIGIT, b * b % DIGIT);
        to[1 + 2 * columns + i] = pair_of(a * a / DIGIT, b * b / DIGIT);
    }
}

/* Where a term of the first pair of rows lies. Each PANEL of terms has all its pairs together. */
TARGET ALWAYS_INLINE size_t place_of(size_t term)
{
    return term / PANEL * PANEL * ROW_PAIRS + term % PANEL;
}

/* Adds the products of STRIP terms from `i` with PANEL terms from `j`. */
TARGET ALWAYS_INLINE void add_panel(double *restrict gram, const int32_t *terms, size_t pairs,
                                    size_t size, size_t i, size_t j)
{
    Words low[STRIP], high[STRIP];
    UNROLLED
    for (int r = 0; r < STRIP; r++)
        low[r] = high[r] = words_zero();
    const int32_t *strip = terms + place_of(i), *panel = terms + place_of(j);
    for (int r = 0; r < STRIP; r++)
        for (size_t k = 0; k < PANEL; k += CACHE_LINE / sizeof *gram)
            PREFETCH(gram + (i + r) * size + j + k);
    for (; pairs; pairs--, strip += PANEL, panel += PANEL) {
        Words left = words_load(panel), right = words_load(panel + PAIR_LANES);
        UNROLLED
        for (int r = 0; r < STRIP; r++) {
            Words term = pairs_repeat(strip[r]);
            low[r] = pairs_multiply_add(low[r], term, left);
            high[r] = pairs_multiply_add(high[r], term, right);
            IN_REGISTER(low[r]);
            IN_REGISTER(high[r]);
        }
    }
    UNROLLED
    for (int r = 0; r < STRIP; r++) {
        int32_t sums[PANEL];
        words_store(sums, low[r]), words_store(sums + PAIR_LANES, high[r]);
        double *to = gram + (i + r) * size + j;
        for (size_t k = 0; k < PANEL; k += DOUBLE_LANES)
            doubles_store(to + k,
                          doubles_add(doubles_load(to + k), doubles_convert_sums(sums + k)));
    }
}

TARGET static void add_products(double *gram, int32_t *terms, size_t size, const Block *b)
{
    int32_t *spare = terms + ROW_PAIRS * size;
    for (size_t row = 0; row < b->rows;) {
        size_t pairs = 0;
        for (; pairs < ROW_PAIRS && row < b->rows; pairs++, row += 2) {
            const int16_t *first = (const int16_t *)b->samples + row * b->stride;
            int present = row + 1 < b->rows;
            pair_terms(spare, first, first + present * b->stride, present, b->columns);
            for (size_t j = 0; j < size; j += PANEL)
                memcpy(terms + place_of(j) + pairs * PANEL, spare + j, PANEL * sizeof *terms);
        }
        for (size_t j = 0; j < size; j += PANEL)
            for (size_t i = 0; i < j + PANEL; i += STRIP)
                add_panel(gram, terms, pairs, size, i, j);
    }
}
