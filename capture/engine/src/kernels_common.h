/*
 * The kernels that are plain loops, which the compiler vectorises for each path. The file that
 * includes this defines TARGET, KERNELS, ADD_NOISE, weigh(), count() and tally().
 */

/*
 * Defines NAME_lanes() and NAME_constant() for one of LANE_OPERATIONS. `lanes & -LANE_STEP` equals
 * `lanes`, and shows the compiler that no lanes are left over after the last whole vector.
 */
#define DEFINE_LOOPS(name, expression)                                                             \
    TARGET static void name##_lanes(uint32_t *restrict out, const uint32_t *restrict left,         \
                                    const uint32_t *restrict right, int lanes)                     \
    {                                                                                              \
        for (int i = 0; i < (lanes & -LANE_STEP); i++) {                                           \
            uint32_t a = left[i], b = right[i];                                                    \
            out[i] = expression;                                                                   \
        }                                                                                          \
    }                                                                                              \
    TARGET static void name##_constant(uint32_t *restrict out, const uint32_t *restrict left,      \
                                       uint32_t b, int lanes)                                      \
    {                                                                                              \
        for (int i = 0; i < (lanes & -LANE_STEP); i++) {                                           \
            uint32_t a = left[i];                                                                  \
            out[i] = expression;                                                                   \
        }                                                                                          \
    }
LANE_OPERATIONS(DEFINE_LOOPS)

/* One of the four steps of ChaCha's quarter round: add, XOR and rotate (RFC 8439). */
#define MIX(sum, addend, turned, count)                                                            \
    (sum += addend, turned ^= sum, turned = turned << count | turned >> (32 - count))

TARGET static void quarter_round(uint32_t *restrict a, uint32_t *restrict b, uint32_t *restrict c,
                                 uint32_t *restrict d, int lanes)
{
    for (int i = 0; i < (lanes & -LANE_STEP); i++) {
        MIX(a[i], b[i], d[i], 16);
        MIX(c[i], d[i], b[i], 12);
        MIX(a[i], b[i], d[i], 8);
        MIX(c[i], d[i], b[i], 7);
    }
}

/* The state is a 4 by 4 matrix. Even rounds mix its columns, and odd rounds its diagonals. */
static void chacha(uint32_t x[16][MAX_LANES], int lanes)
{
    for (int round = 0; round < 20; round++)
        for (int i = 0, slant = round % 2; i < 4; i++)
            quarter_round(x[i], x[4 + (i + slant) % 4], x[8 + (i + 2 * slant) % 4],
                          x[12 + (i + 3 * slant) % 4], lanes);
}

#define LIST_LANES(name, expression) name##_lanes,
#define LIST_CONSTANT(name, expression) name##_constant,
const Kernels KERNELS = {
    {LANE_OPERATIONS(LIST_LANES)},
    {LANE_OPERATIONS(LIST_CONSTANT)},
    weigh,
    count,
    tally,
    ADD_NOISE,
    chacha,
};
