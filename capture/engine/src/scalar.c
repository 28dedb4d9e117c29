/*
 * The instructions that cipher code seldom runs, computed one lane at a time: long and DSP
 * multiplies, division, saturation and the parallel arithmetic on bytes and halfwords.
 */
#include "machine.h"

static int64_t signed_field(uint64_t value, unsigned bits)
{
    uint64_t top = (uint64_t)1 << (bits - 1);
    return (int64_t)((value & (2 * top - 1)) ^ top) - (int64_t)top;
}

/* Field `index` of `bits` bits, extended as the instruction says. */
static int64_t field(const Instruction *in, uint32_t word, unsigned index, unsigned bits)
{
    uint64_t value = (word >> (index * bits)) & (((uint64_t)1 << bits) - 1);
    return in->traits & SIGNED ? signed_field(value, bits) : (int64_t)value;
}

static int64_t saturate(int64_t value, unsigned bits, int is_signed, uint32_t *q)
{
    int64_t highest = ((int64_t)1 << (bits - (is_signed != 0))) - 1;
    int64_t lowest = is_signed ? -highest - 1 : 0;
    int64_t result = value;
    if (value < lowest)
        result = lowest;
    else if (value > highest)
        result = highest;
    *q |= result != value;
    return result;
}

static unsigned leading_zeros(uint32_t x)
{
    for (unsigned shift = 1; shift < 32; shift *= 2)
        x |= x >> shift;
    return 32 - count_bits(x);
}

static uint32_t magnitude(const Instruction *in, uint32_t x)
{
    return (in->traits & SIGNED) && x >> 31 ? 0u - x : x;
}

/*
 * The cycles beyond the fewest. Arm gives only ranges, and says that small operands end early. A
 * divide's 2 to 12 are spread evenly over the quotient's length. On the Cortex-M3, a long multiply
 * takes 3 to 5, or 4 to 7 if it accumulates: here, more for each factor that needs over 16 bits.
 * RV32 divides at a bit for each cycle.
 */
uint32_t variable_cycles(const Instruction *in, uint32_t n, uint32_t m)
{
    n = magnitude(in, n), m = magnitude(in, m);
    if (in->operation == OP_DIVIDE)
        return m == 0 || n < m ? 0 : (10 * (leading_zeros(m) - leading_zeros(n) + 1) + 31) / 32;
    if (in->operation == OP_QUOTIENT || in->operation == OP_REMAINDER)
        return m == 0 || n < m ? 0 : leading_zeros(m) - leading_zeros(n);
    uint32_t wide = (uint32_t)(n > 0xffff) + (m > 0xffff);
    return wide + (wide == 2 && in->operation == OP_MLA_LONG);
}

/*
 * The immediate is the encoding's op1 (0 ADD8, 1 ADD16, 2 ASX, 4 SUB8, 5 SUB16, 6 SAX) and the
 * amount its op2 (0 wraps and sets GE, 1 saturates, 2 halves).
 */
static uint32_t parallel(const Instruction *in, uint32_t n, uint32_t m, uint32_t *ge)
{
    unsigned bits = in->immediate & 3 ? 16 : 8, crossed = (in->immediate & 3) == 2;
    uint32_t result = 0, flags = 0, ignored = 0;

    for (unsigned i = 0; i < 32 / bits; i++) {
        unsigned subtract = (in->immediate >> 2) ^ (crossed && i == 0);
        int64_t a = field(in, n, i, bits), b = field(in, m, i ^ crossed, bits);
        int64_t value = subtract ? a - b : a + b;
        if (value >= ((in->traits & SIGNED) || subtract ? 0 : (int64_t)1 << bits))
            flags |= bits == 8 ? 1u << i : 3u << (2 * i);
        if (in->amount == PARALLEL_SATURATES)
            value = saturate(value, bits, (in->traits & SIGNED) != 0, &ignored);
        uint64_t pattern = (uint64_t)value >> (in->amount == PARALLEL_HALVES);
        result |= (uint32_t)(pattern & ((1u << bits) - 1)) << (i * bits);
    }
    if (in->amount == PARALLEL_WRAPS)
        *ge = flags;
    return result;
}

static void set_long(ScalarState *s, uint64_t value)
{
    s->low = (uint32_t)value;
    s->high = (uint32_t)(value >> 32);
}

/* Adds a signed product to rd and ra together if DUAL, and otherwise to ra, noting overflow in Q.
 */
static void accumulate(const Instruction *in, ScalarState *s, int64_t product)
{
    if (in->traits & DUAL) {
        set_long(s, (((uint64_t)s->high << 32) | s->low) + (uint64_t)product);
        return;
    }
    int64_t sum = product + signed_field(s->high, 32);
    s->low = (uint32_t)sum;
    s->q |= sum != signed_field((uint64_t)sum, 32);
}

/*
 * `low` and `high` hold rd and ra before and after. In the multiplies, bit 0 of the immediate picks
 * m's top half, crosses its halves or rounds, and bit 1 picks n's top half.
 */
void scalar_operation(const Instruction *in, uint32_t n, uint32_t m, ScalarState *s)
{
    unsigned option = in->immediate & 1;
    int is_signed = (in->traits & SIGNED) != 0, negate = (in->traits & NEGATE) != 0;
    int64_t a = field(in, n, 0, 32), b = field(in, m, 0, 32);
    uint64_t product = (uint64_t)a * (uint64_t)b;
    uint32_t result = 0;

    switch (in->operation) {
    case OP_MUL_LONG:
        set_long(s, product);
        return;
    case OP_MLA_LONG:
        set_long(s, product + (((uint64_t)s->high << 32) | s->low));
        return;
    case OP_UMAAL:
        set_long(s, product + s->high + s->low);
        return;
    case OP_MUL_HALVES:
        accumulate(in, s, field(in, n, in->immediate >> 1, 16) * field(in, m, option, 16));
        return;
    case OP_MUL_WORD_HALF:
        accumulate(in, s, signed_field((uint64_t)(a * field(in, m, option, 16)) >> 16, 32));
        return;
    case OP_MUL_DUAL: {
        int64_t second = field(in, n, 1, 16) * field(in, m, !option, 16);
        int64_t first = field(in, n, 0, 16) * field(in, m, option, 16);
        accumulate(in, s, negate ? first - second : first + second);
        return;
    }
    case OP_MUL_TOP:
        product = (((uint64_t)s->high << 32) | (option << 31)) + (negate ? 0 - product : product);
        result = (uint32_t)(product >> 32);
        break;
    case OP_SUM_DIFFERENCES:
        result = s->high;
        for (unsigned i = 0; i < 4; i++) {
            int64_t difference = field(in, n, i, 8) - field(in, m, i, 8);
            result += (uint32_t)(difference < 0 ? -difference : difference);
        }
        break;
    case OP_DIVIDE:
        result = b ? (uint32_t)(a / b) : 0;
        break;
    case OP_MUL_HIGH:
        result = (uint32_t)((option ? (uint64_t)a * m : product) >> 32);
        break;
    case OP_QUOTIENT:
        result = b ? (uint32_t)(a / b) : 0xffffffff;
        break;
    case OP_REMAINDER:
        result = b ? (uint32_t)(a % b) : n;
        break;
    case OP_CLZ:
        result = leading_zeros(m);
        break;
    case OP_RBIT:
        for (unsigned i = 0; i < 32; i++)
            result |= ((m >> i) & 1) << (31 - i);
        break;
    case OP_SEL:
        for (unsigned i = 0; i < 4; i++)
            result |= ((s->ge >> i) & 1 ? n : m) & (0xffu << (8 * i));
        break;
    case OP_PARALLEL:
        result = parallel(in, n, m, &s->ge);
        break;
    case OP_SATURATING_ADD: /* the option doubles n first */
        a = option ? saturate(2 * a, 32, 1, &s->q) : a;
        result = (uint32_t)saturate(negate ? b - a : b + a, 32, 1, &s->q);
        break;
    case OP_SATURATE:
        result = (uint32_t)saturate(signed_field(m, 32), in->width, is_signed, &s->q);
        break;
    case OP_SATURATE16:
        for (unsigned at = 0; at < 32; at += 16) {
            int64_t half = saturate(signed_field(m >> at, 16), in->width, is_signed, &s->q);
            result |= ((uint32_t)half & 0xffff) << at;
        }
        break;
    case OP_PACK: /* the immediate is the half that n supplies */
        result = (n & in->immediate) | (m & ~in->immediate);
        break;
    case OP_EXTEND16:
        for (unsigned i = 0; i < 2; i++)
            result |= (((n >> (16 * i)) + (uint32_t)field(in, m, 2 * i, 8)) & 0xffff) << (16 * i);
        break;
    }
    s->low = result;
}
