/*
 * The inner loops of the statistics: power sums for the t-test, class sums for CPA, and each
 * trace's vital signs for the health check.
 *
 * Traces come as a matrix, in which a row is one trace and a column one sample. The loops are
 * written once, in sums_common.h and the headers that it includes. They are compiled for each
 * vector path by sums_portable.c, sums_avx2.c, sums_avx512.c and sums_neon.c, and module.c calls
 * the set that Python asks for.
 */
#ifndef SUMS_H
#define SUMS_H

#include <stddef.h>
#include <stdint.h>

#include "cells.h"
#include "paths.h"

/* A t-test of order d needs the powers up to 2d. */
#define MAX_POWER 8
/* The most rows that one call of add_columns() takes. */
#define MAX_ROWS 512

typedef enum { TYPE_UINT8, TYPE_INT16, TYPE_DOUBLE, TYPE_INT8, TYPE_UINT16, TYPE_FLOAT } SampleType;

/*
 * The power sums of the t-test. They are taken about a pivot near the data, so that a large offset
 * does not cost precision.
 *
 * `totals` is indexed [cell][field][column]. Field 0 is the pivot, a value from the first batch
 * that the cell saw there. Field 1 + k is the sum of (x - pivot)^k, for k from 0 to `powers`. So
 * field 1 counts the traces, field 2 is their sum and field 3 the sum of their squares.
 */
typedef struct {
    double *totals;
    size_t columns;
    int powers;
} Sums;

/*
 * A batch of traces. `stride` is the distance, in samples, between the starts of consecutive rows
 * or columns, whichever are contiguous. `cells` gives each row's cell, for power sums only.
 */
typedef struct {
    const void *samples;
    SampleType type;
    size_t rows, columns, stride;
    const uint8_t *cells;
} Block;

/*
 * CPA attacks one S-box, or box, at a time. For each box, the traces fall into classes by the value
 * that the caller gives them.
 *
 * Class sums are kept in tiles of CLASS_TILE samples, and made from CLASS_ROWS rows at a time, so
 * that the rows stay in the cache while every box reads them.
 */
#define CLASS_TILE 64
#define CLASS_ROWS 4096

/*
 * Sums of x - pivot[column] by class, indexed [tile][box][class][CLASS_TILE]. They are int32 for
 * whole-number samples, and the caller keeps them from overflowing. Otherwise they are double.
 * `pivot` and `squares` are padded to whole tiles.
 */
typedef struct {
    void *sums;
    const double *pivot;
    double *squares;
    size_t boxes, classes;
    /* For each CLASS_ROWS rows and each box: the rows sorted by class, and each class's end. */
    const uint16_t *order, *ends;
    /* Room for CLASS_ROWS rows of one tile, as doubles. */
    void *scratch;
} Classes;

/* In add_products(), samples lie strictly between -DIGIT and DIGIT, so the products of ROW_PAIRS
 * pairs of rows fit an int32. */
#define DIGIT 4096
#define ROW_PAIRS 64
/* The number of terms is padded to a multiple of this, which is a PANEL of products.h. */
#define TERM_STEP 32

/* One tile of class sums, [row][CLASS_TILE], with each row's count and each column's moments. */
typedef struct {
    const void *sums;
    int is_real; /* whether the sums are double, and not int32 */
    size_t rows;
    const int64_t *counts;
    const double *mean, *scale;
} Spread;

/* The most samples from which a trace's level, energy and fingerprint are taken. */
#define MAX_WATCHED 64

/* What the health check asks of each row, and where the answers go. analysis/health/baseline.py
 * explains the terms. */
typedef struct {
    /* The bounds of every column, in the type of the samples. */
    const void *low, *high;
    /* The watched columns and their centres. The weights are padded with zeros to MAX_WATCHED. */
    size_t watched;
    const int32_t *columns;
    const double *centres;
    const float *level_weights, *energy_weights;
    /* The lowest and the highest level, and the highest energy, that are usual. */
    float limits[3];
    float *levels, *energies;
    uint64_t *fingerprints;
    /* 0 if the row is surely within its bounds and limits, and surely not constant. */
    uint8_t *suspect;
} Vitals;

/* The kernels of one vector path. */
typedef struct {
    /*
     * Adds to the power sums. Each row is contiguous, and only its first lengths[row] columns
     * count.
     */
    void (*add_rows)(const Sums *sums, const Block *block, const int64_t *lengths);
    /*
     * The same where each column is contiguous, as the simulator writes them. The type is uint8,
     * int16 or double.
     */
    void (*add_columns)(const Sums *sums, const Block *block);
    /* Adds to the class sums. Each row is contiguous. */
    void (*add_classes)(const Classes *classes, const Block *block);
    /* to = (sums - count * mean) * scale */
    void (*standardise)(float *to, const Spread *spread);
    /* The Walsh-Hadamard transform, in place, across the rows of one tile. */
    void (*walsh)(float *tile, size_t rows);
    /* Adds to the upper triangle of gram[size][size] the products of each int16 row's terms: 1, the
     * samples, and their squares' low and high digits. `size` is a multiple of TERM_STEP, and
     * `terms` is (ROW_PAIRS + 1) * size zeros. Only the x86 paths have it. */
    void (*add_products)(double *gram, int32_t *terms, size_t size, const Block *block);
    /* Fills in each row's vital signs. Each row is contiguous. */
    void (*take_vitals)(const Vitals *vitals, const Block *block, size_t item_size);
} SumKernels;

extern const SumKernels portable_sums, avx2_sums, avx512_sums, neon_sums;

#endif
