/*
 * A timing test after Reparaz, Balasch and Verbauwhede, "Dude, is my code constant time?" (DATE
 * 2017). This is masklab's implementation of their method, behind their header's interface.
 *
 * Define DUDECT_IMPLEMENTATION in one file before including this, and supply prepare_inputs() and
 * do_one_computation(). Call dudect_init(), then dudect_main() for each batch, then dudect_free().
 *
 * On its own, it prints a line for each batch and never says that code passes. Link with -lm. Under
 * `masklab dudect`, it hands its durations over, and masklab keeps the budget and decides.
 */
#ifndef MASKLAB_DUDECT_H
#define MASKLAB_DUDECT_H

/* Harnesses count on getting all of these. */
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * A crop leaves out the durations above some limit, since the longest are mostly noise. There is a
 * t-test for each crop, one on all durations, and one of second order.
 */
enum { DUDECT_CROPS = 100, DUDECT_TESTS = DUDECT_CROPS + 2 };

typedef struct {
    size_t chunk_size;          /* the bytes of one input */
    size_t number_measurements; /* in one batch */
} dudect_config_t;

/* The count, and the sums of the first four powers, of some durations less the pivot. */
typedef struct {
    double power[5];
} dudect_sums_t;

/* Its fields are private. */
typedef struct {
    dudect_config_t *config;
    uint8_t *input_data, *classes;
    int64_t *ticks;
    size_t slice; /* how many calls are measured between two reports */
    int is_warm;  /* whether the first batch has set the pivot and the limits */
    int64_t pivot, limits[DUDECT_CROPS];      /* that batch's median, and each crop's limit */
    dudect_sums_t bands[DUDECT_CROPS + 1][2]; /* band i lies just under limit i */
} dudect_ctx_t;

typedef enum { DUDECT_LEAKAGE_FOUND = 0, DUDECT_NO_LEAKAGE_EVIDENCE_YET } dudect_state_t;

int dudect_init(dudect_ctx_t *ctx, dudect_config_t *config);
dudect_state_t dudect_main(dudect_ctx_t *ctx);
int dudect_free(dudect_ctx_t *ctx);

/* Quick, and not for keys that matter. DUDECT_SEED in the environment repeats them. */
void randombytes(uint8_t *bytes, size_t count);
uint8_t randombit(void);

/* Yours. The first fills one batch of inputs, and gives each a class, 0 or 1, at random. */
void prepare_inputs(dudect_config_t *config, uint8_t *input_data, uint8_t *classes);
uint8_t do_one_computation(uint8_t *data);

#ifdef __cplusplus
}
#endif
#endif

#if defined(DUDECT_IMPLEMENTATION) && !defined(MASKLAB_DUDECT_IMPLEMENTED)
#define MASKLAB_DUDECT_IMPLEMENTED

static void dudect_stop(const char *cause)
{
    fprintf(stderr, "dudect: %s\n", cause);
    exit(2);
}

/* The clock. Define DUDECT_CLOCK() to bring your own. Nothing moves across a reading. */

static inline int64_t dudect_now(void)
{
#if defined(DUDECT_CLOCK)
    return (int64_t)DUDECT_CLOCK();
#elif defined(__x86_64__)
    uint32_t low, high;
    __asm__ volatile("mfence; lfence; rdtsc; lfence" : "=a"(low), "=d"(high) : : "memory");
    return (int64_t)((uint64_t)high << 32 | low);
#elif defined(__aarch64__)
    uint64_t ticks;
    __asm__ volatile("dsb ish; isb; mrs %0, cntvct_el0; isb" : "=r"(ticks) : : "memory");
    return (int64_t)ticks;
#else
#error "dudect.h knows the counters of x86-64 and AArch64; define DUDECT_CLOCK() for any other"
#endif
}

/* Randomness: SplitMix64. */

static uint64_t dudect_state;

static void dudect_seed(void)
{
    static int is_seeded;
    if (is_seeded)
        return;
    const char *seed = getenv("DUDECT_SEED");
    FILE *device = seed ? NULL : fopen("/dev/urandom", "rb");
    if (seed)
        dudect_state = strtoull(seed, NULL, 10);
    else if (!device || fread(&dudect_state, sizeof dudect_state, 1, device) != 1 || fclose(device))
        dudect_stop("cannot read /dev/urandom");
    is_seeded = 1;
}

static inline uint64_t dudect_random(uint64_t *state)
{
    uint64_t x = *state += 0x9e3779b97f4a7c15u;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9u;
    x = (x ^ x >> 27) * 0x94d049bb133111ebu;
    return x ^ x >> 31;
}

void randombytes(uint8_t *bytes, size_t count)
{
    dudect_seed();
    uint64_t word, state = dudect_state;
    for (; count >= sizeof word; count -= sizeof word, bytes += sizeof word)
        word = dudect_random(&state), memcpy(bytes, &word, sizeof word);
    if (count)
        word = dudect_random(&state), memcpy(bytes, &word, count);
    dudect_state = state;
}

uint8_t randombit(void)
{
    dudect_seed();
    return (uint8_t)(dudect_random(&dudect_state) >> 63);
}

/* Reports to masklab: a kind, a size and that many bytes, on the pipe that DUDECT_PIPE numbers. */

enum { DUDECT_TEST, DUDECT_BATCH, DUDECT_DURATIONS, DUDECT_BATCH_END, DUDECT_OUTPUT };

static int dudect_pipe(void)
{
    const char *number = getenv("DUDECT_PIPE");
    return number ? atoi(number) : -1;
}

static void dudect_report(uint32_t kind, const void *bytes, size_t count)
{
    const uint32_t head[2] = {kind, (uint32_t)count};
    const char *parts[2] = {(const char *)head, (const char *)bytes};
    size_t sizes[2] = {sizeof head, count};
    for (int i = 0, to = dudect_pipe(); i < 2 && to >= 0; i++) {
        while (sizes[i]) {
            ssize_t done = write(to, parts[i], sizes[i]);
            if (done < 0 && errno != EINTR)
                dudect_stop("masklab has stopped listening");
            if (done > 0)
                parts[i] += done, sizes[i] -= (size_t)done;
        }
    }
}

/*
 * The statistics of a harness that runs on its own. Each record is twice a duration plus a class.
 */

enum {
    DUDECT_FEWEST = 100,  /* a test with fewer durations in a class gives t = 0 */
    DUDECT_THRESHOLD = 10 /* a greater t is a leak */
};
/* t is capped, since durations may have no spread at all. */
#define DUDECT_MAX_T 1e6

static int dudect_compare(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

/* The first batch only sets the limits: limit i is its quantile 1 - 2^(-(i + 1) / 10). */
static void dudect_set_limits(dudect_ctx_t *ctx, int64_t *records, size_t count)
{
    qsort(records, count, sizeof *records, dudect_compare);
    for (int i = 0; i < DUDECT_CROPS; i++)
        ctx->limits[i] = records[(size_t)((double)count * (1 - pow(0.5, (i + 1) / 10.0)))] / 2;
    ctx->pivot = records[count / 2] / 2, ctx->is_warm = 1;
}

/* Adds a record to the sums of its band and class. */
static void dudect_add(dudect_ctx_t *ctx, int64_t record)
{
    int band = 0;
    /* A binary search for the band. 64 is the greatest power of two within DUDECT_CROPS. */
    for (int step = 64; step; step /= 2)
        band +=
            band + step <= DUDECT_CROPS && ctx->limits[band + step - 1] <= record / 2 ? step : 0;
    double x = (double)(record / 2 - ctx->pivot), power = 1;
    for (int k = 0; k < 5; k++, power *= x)
        ctx->bands[band][record & 1].power[k] += power;
}

/* Welch's t on the durations or, at order 2, on their squared distances from their class's mean. */
static double dudect_t(const dudect_sums_t sums[2], int order)
{
    double moment[2], error = 0;
    for (int c = 0; c < 2; c++) {
        const double *s = sums[c].power, n = s[0], m = s[1] / n, second = s[2] / n - m * m;
        double fourth = (s[4] - 4 * m * s[3] + 6 * m * m * s[2]) / n - 3 * m * m * m * m;
        if (n < DUDECT_FEWEST)
            return 0;
        moment[c] = order == 1 ? m : second;
        error += fmax(order == 1 ? second : fourth - second * second, 0) / (n - 1);
    }
    double difference = fabs(moment[0] - moment[1]);
    return error > 0        ? fmin(difference / sqrt(error), DUDECT_MAX_T)
           : difference > 0 ? DUDECT_MAX_T
                            : 0;
}

/* Runs every test, prints the greatest t, and compares it with the threshold. */
static dudect_state_t dudect_decide(const dudect_ctx_t *ctx)
{
    dudect_sums_t sums[2] = {{{0}}, {{0}}};
    double best = 0, count = 0;
    for (int test = 0; test < DUDECT_TESTS; test++) {
        /* Each crop has one band more than the last: five sums for each of two classes. */
        for (int i = 0; i < 10 && test <= DUDECT_CROPS; i++)
            sums[i / 5].power[i % 5] += ctx->bands[test][i / 5].power[i % 5];
        double t = dudect_t(sums, test <= DUDECT_CROPS ? 1 : 2);
        if (t > best)
            best = t, count = sums[0].power[0] + sums[1].power[0];
    }
    /* A leak's t grows as tau * sqrt(count), so it would reach 5 at a count of 25 / tau^2. */
    double tau = best / sqrt(fmax(count, 1));
    printf("%.0f measurements: max t %.2f on %.0f of them, tau %.2e, t = 5 at %.2e. %s\n",
           sums[0].power[0] + sums[1].power[0], best, count, tau, tau > 0 ? 25 / (tau * tau) : 0.0,
           best > DUDECT_THRESHOLD ? "Not constant time."
           : ctx->limits[1] <= 0   ? "The clock is too coarse to tell."
                                   : "Nothing detected yet.");
    fflush(stdout);
    return best > DUDECT_THRESHOLD ? DUDECT_LEAKAGE_FOUND : DUDECT_NO_LEAKAGE_EVIDENCE_YET;
}

/* Measuring */

/* A slice doubles for as long as it has fewer calls, and takes fewer ticks, than these. */
enum { DUDECT_SLICE_CALLS = 1 << 13, DUDECT_SLICE_TICKS = 1 << 23 };

int dudect_init(dudect_ctx_t *ctx, dudect_config_t *config)
{
    size_t count = config->number_measurements;
    if (!count || count > SIZE_MAX / 16)
        dudect_stop("number_measurements is 0, or far too large");
    memset(ctx, 0, sizeof *ctx);
    ctx->config = config, ctx->slice = 1;
    ctx->input_data = (uint8_t *)calloc(count, config->chunk_size ? config->chunk_size : 1);
    ctx->classes = (uint8_t *)calloc(count, 1);
    ctx->ticks = (int64_t *)calloc(count + 1, sizeof *ctx->ticks);
    if (!ctx->input_data || !ctx->classes || !ctx->ticks)
        dudect_stop("there is no memory for a batch of that size");
    dudect_report(DUDECT_TEST, NULL, 0);
    return 0;
}

/* Nothing here depends on the class. The call goes through a pointer, so it cannot be removed. */
static void dudect_measure(int64_t *ticks, uint8_t *input, size_t size, size_t count)
{
    static uint8_t (*volatile chosen)(uint8_t *) = do_one_computation;
    uint8_t (*compute)(uint8_t *) = chosen;
    for (size_t i = 0; i < count; i++, input += size) {
        ticks[i] = dudect_now();
        compute(input);
    }
    ticks[count] = dudect_now();
}

/* A batch is measured in slices, so that masklab hears from slow code too. Its first calls are cold
 * and are left out, as are durations during which the clock went backwards. */
dudect_state_t dudect_main(dudect_ctx_t *ctx)
{
    size_t total = ctx->config->number_measurements, size = ctx->config->chunk_size, kept = 0;
    size_t cold = total < 100 ? total / 10 : 10; /* ten calls, but at most a tenth */

    dudect_report(DUDECT_BATCH, NULL, 0);
    prepare_inputs(ctx->config, ctx->input_data, ctx->classes);
    for (size_t first = 0, count; first < total; first += count) {
        int64_t *ticks = ctx->ticks + kept;
        size_t earlier = kept;
        count = total - first < ctx->slice ? total - first : ctx->slice;
        dudect_measure(ticks, ctx->input_data + first * size, size, count);
        if (ticks[count] - ticks[0] < DUDECT_SLICE_TICKS && count == ctx->slice &&
            count < DUDECT_SLICE_CALLS)
            ctx->slice *= 2;
        /* The readings of the clock become records, in place. */
        for (size_t i = 0; i < count; i++) {
            if (ctx->classes[first + i] > 1)
                dudect_stop("prepare_inputs gave a class that is neither 0 nor 1");
            if (first + i >= cold && ticks[i + 1] >= ticks[i])
                ctx->ticks[kept++] = 2 * (ticks[i + 1] - ticks[i]) + ctx->classes[first + i];
        }
        dudect_report(DUDECT_DURATIONS, ticks, (kept - earlier) * sizeof *ticks);
    }
    dudect_report(DUDECT_BATCH_END, NULL, 0);

    if (dudect_pipe() >= 0 || !kept)
        return DUDECT_NO_LEAKAGE_EVIDENCE_YET;
    if (!ctx->is_warm) {
        dudect_set_limits(ctx, ctx->ticks, kept);
        return DUDECT_NO_LEAKAGE_EVIDENCE_YET;
    }
    for (size_t i = 0; i < kept; i++)
        dudect_add(ctx, ctx->ticks[i]);
    return dudect_decide(ctx);
}

int dudect_free(dudect_ctx_t *ctx)
{
    free(ctx->input_data), free(ctx->classes), free(ctx->ticks);
    memset(ctx, 0, sizeof *ctx);
    return 0;
}

#endif
