/*
 * Whether the XOR of some values depends on a secret, judged on samples. All lanes of one group
 * have the same secrets, so a bit leaks if its mean differs between the groups.
 *
 * A wrong answer costs a clear or a further round. It never decides the verdict.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "block.h"

enum { MAX_GROUPS = 16, ANSWER_BITS = 17 };
/* With 16 groups, one bit's chi-squared passes this once in 10^10 times. */
#define ONE_BIT_LIMIT 80.0
/* And the sum over the bits seldom lies so many standard deviations above its mean. */
#define ALL_BITS_LIMIT 7.0

typedef uint32_t Counts[32][MAX_GROUPS];

static uint64_t mixed(uint64_t x)
{
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9u;
    x = (x ^ x >> 27) * 0x94d049bb133111ebu;
    return x ^ x >> 31;
}

static uint64_t key_of_sum(const Oracle *oracle, const Sum *sum)
{
    uint64_t key = 0;
    for (int i = 0; i < sum->count; i++)
        key ^= oracle->keys[sum->summands[i]];
    return key;
}

/* A public value has the key 0, and the key of an XOR is the XOR of the keys. */
int open_oracle(Oracle *oracle)
{
    oracle->answers = calloc((size_t)1 << ANSWER_BITS, sizeof *oracle->answers);
    oracle->scratch = malloc(2 * sizeof(uint32_t) * oracle->groups * oracle->lanes);
    for (int value = 0; value < oracle->sampled_values; value++) {
        uint64_t key = 0;
        for (int visit = 0; visit < oracle->visits; visit++) {
            int32_t row = oracle->rows[value * oracle->visits + visit];
            if (row != PUBLIC_ROW)
                key += mixed((uint64_t)(row + 3) << 20 | visit);
        }
        oracle->keys[value] = key;
    }
    for (int value = oracle->sampled_values; value < oracle->values; value++)
        oracle->keys[value] = key_of_sum(oracle, &oracle->sums[value - oracle->sampled_values]);
    return oracle->answers && oracle->scratch;
}

void close_oracle(Oracle *oracle)
{
    free(oracle->answers);
    free(oracle->scratch);
}

static Sum as_sum(const Oracle *oracle, int value)
{
    if (value >= oracle->sampled_values)
        return oracle->sums[value - oracle->sampled_values];
    return (Sum){1, {value}};
}

int sum_of(Oracle *oracle, int a, int b)
{
    Sum x = as_sum(oracle, a), y = as_sum(oracle, b), sum = {0};
    for (int i = 0, j = 0; i < x.count || j < y.count;) {
        int left = i < x.count ? x.summands[i] : MAX_VALUES;
        int right = j < y.count ? y.summands[j] : MAX_VALUES;
        i += left <= right;
        j += right <= left;
        if (left == right)
            continue;
        if (sum.count == MAX_SUMMANDS)
            return NONE;
        sum.summands[sum.count++] = left < right ? left : right;
    }
    if (sum.count < 2)
        return NONE;
    uint64_t key = key_of_sum(oracle, &sum);
    for (int value = oracle->values - 1; value >= oracle->sampled_values; value--)
        if (oracle->keys[value] == key &&
            !memcmp(&oracle->sums[value - oracle->sampled_values], &sum, sizeof sum))
            return value;
    if (oracle->values == MAX_VALUES)
        return NONE;
    oracle->sums[oracle->values - oracle->sampled_values] = sum;
    oracle->keys[oracle->values] = key;
    return oracle->values++;
}

/* XORs a value's lanes into `lanes`. It returns 0 if this visit lacks the value. */
static int add_lanes(const Oracle *oracle, int value, int visit, uint32_t *restrict lanes)
{
    int size = oracle->groups * oracle->lanes;
    Sum sum = as_sum(oracle, value);
    for (int i = 0; i < sum.count; i++) {
        int32_t row = oracle->rows[sum.summands[i] * oracle->visits + visit];
        if (row == ABSENT_ROW)
            return 0;
        if (row == PUBLIC_ROW)
            continue;
        const uint32_t *restrict from = oracle->samples + (size_t)row * size;
        for (int lane = 0; lane < size; lane++)
            lanes[lane] ^= from[lane];
    }
    return 1;
}

/* A group has under 256 lanes, so each byte of a word can count one bit. */
static void count_bits(const Oracle *oracle, const uint32_t *lanes, Counts counts)
{
    for (int group = 0; group < oracle->groups; group++, lanes += oracle->lanes)
        for (int bit = 0; bit < 8; bit++) {
            uint32_t bytes = 0;
            for (int lane = 0; lane < oracle->lanes; lane++)
                bytes += lanes[lane] >> bit & 0x01010101;
            for (int byte = 0; byte < 4; byte++)
                counts[8 * byte + bit][group] = bytes >> 8 * byte & 255;
        }
}

static int means_differ(const Oracle *oracle, Counts counts, int first_bit)
{
    double total = 0, freedom = 0, earlier[32];
    for (int bit = first_bit; bit < 32; bit++) {
        uint32_t sum = 0, squares = 0;
        for (int group = 0; group < oracle->groups; group++) {
            sum += counts[bit][group];
            squares += counts[bit][group] * counts[bit][group];
        }
        double mean = (double)sum / oracle->groups;
        /* The half keeps a rare bit from passing the limit by a few lanes. */
        double statistic = (squares - mean * sum) / (mean * (1 - mean / oracle->lanes) + 0.5);
        if (statistic > ONE_BIT_LIMIT)
            return 1;
        int is_copy = statistic == 0;
        for (int other = first_bit; other < bit; other++)
            is_copy |= earlier[other] == statistic;
        earlier[bit] = statistic;
        if (!is_copy) {
            total += statistic;
            freedom += oracle->groups - 1;
        }
    }
    return total > freedom + ALL_BITS_LIMIT * sqrt(2 * freedom) + ONE_BIT_LIMIT / 4;
}

static int leaks_in_visit(Oracle *oracle, const int *values, int count, int action, int visit)
{
    int size = oracle->groups * oracle->lanes;
    uint32_t *lanes = oracle->scratch, *word = lanes + size;
    memset(lanes, 0, size * sizeof *lanes);
    for (int i = 0; i < count; i++) {
        if (action & ZERO)
            memset(word, 0, size * sizeof *word);
        if (!add_lanes(oracle, values[i], visit, action & ZERO ? word : lanes))
            return 0;
        for (int lane = 0; action & ZERO && lane < size; lane++)
            lanes[lane] ^= (uint32_t)!word[lane] << 31;
    }
    Counts counts;
    count_bits(oracle, lanes, counts);
    return means_differ(oracle, counts, action & (SIGN | ZERO) ? 31 : 0);
}

int leaks(Oracle *oracle, const int *values, int count, int action)
{
    uint64_t key = 0;
    for (int i = 0; i < count; i++)
        key ^= action & ZERO ? mixed(oracle->keys[values[i]]) : oracle->keys[values[i]];
    if (!key)
        return 0;
    key = (key ^ (uint64_t)(action & (SIGN | ZERO | AFTER_EXIT)) * 0x9e3779b97f4a7c15u) << 1;
    uint64_t *answer = &oracle->answers[key >> (64 - ANSWER_BITS)];
    if ((*answer & ~(uint64_t)1) != key) {
        int visits = action & AFTER_EXIT ? oracle->visits : oracle->recorded_visits, found = 0;
        for (int visit = 0; visit < visits && !found; visit++)
            found = leaks_in_visit(oracle, values, count, action, visit);
        *answer = key | found;
    }
    return *answer & 1;
}
