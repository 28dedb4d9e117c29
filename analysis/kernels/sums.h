/* Sums over traces: power sums for the t-test, and class sums for CPA. */
#ifndef SUMS_H
#define SUMS_H

#include <stddef.h>
#include <stdint.h>

#include "paths.h"

/* A cell is one class in one half of the rows. */
#define CELLS 4
#define MAX_POWER 8
/* The most rows that one call of add_columns() takes. */
#define MAX_ROWS 512

typedef enum { TYPE_UINT8, TYPE_INT16, TYPE_DOUBLE } SampleType;

/*
 * `totals` is indexed [cell][field][column]. Field 0 is the pivot, a value from the first batch
 * that the cell saw there. Field 1 + k is the sum of (x - pivot)^k, for k from 0 to `powers`.
 */
typedef struct {
    double *totals;
    size_t columns;
    int powers;
} Sums;

/* `stride` is the distance, in samples, between the starts of consecutive rows or columns. */
typedef struct {
    const void *samples;
    SampleType type;
    size_t rows, columns, stride;
    const uint8_t *cells;
} Block;

/* Class sums are kept in tiles of this many samples, so that one S-box's sums stay in the cache. */
#define CLASS_TILE 256

typedef struct {
    /* Each row is contiguous. Only its first lengths[row] columns count. */
    void (*add_rows)(const Sums *sums, const Block *block, const int64_t *lengths);
    /* Each column is contiguous, as the simulator writes them. */
    void (*add_columns)(const Sums *sums, const Block *block);
    /* sums[box][values[row][box]] += tile[row], for one tile. `classes` is a power of two. */
    void (*add_classes)(float *sums, const float *tile, const uint8_t *values, size_t rows,
                        size_t boxes, size_t classes);
    /* The Walsh-Hadamard transform, in place, across the rows of one tile. */
    void (*walsh)(float *tile, size_t rows);
} SumKernels;

extern const SumKernels portable_sums, avx2_sums, avx512_sums;

#endif
