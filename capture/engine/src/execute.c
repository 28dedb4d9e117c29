/* What each instruction does, what it leaks, and in which of its cycles. */
#include "machine.h"

#define R(number) (m->group.slot[number])

/* One instruction can load or store all of the FPU's registers. */
enum { MAX_TRANSFERRED = 32 };

static const LaneOperation shifts[] = {
    [SHIFT_LSL] = LANE_LSL, [SHIFT_LSR] = LANE_LSR, [SHIFT_ASR] = LANE_ASR, [SHIFT_ROR] = LANE_ROR};

/* Drives the read ports, and the operand latches as the instruction's class says. */
static inline void read_operands(Machine *m, const Instruction *in)
{
    read_ports(m, in);
    drive_operands(m, in->latch_a == KEEP ? NULL : &R(in->latch_a),
                   in->latch_b == KEEP ? NULL : &R(in->latch_b));
}

static inline void jump(Machine *m, Word target)
{
    put(m, &R(SLOT_TARGET), target);
}

/* Every result leaks its value, even one that a comparison throws away. */
static inline void write_register(Machine *m, uint32_t number, Word value)
{
    emit(m, SIGNAL_VALUE, value);
    if (number == PC)
        jump(m, value);
    if (!is_writable(number))
        return;
    emit_over(m, SIGNAL_WRITTEN, R(number), value);
    if (number == m->group.last_stored)
        emit(m, SIGNAL_STORED_REGISTER, value);
    if (m->recording.wiring.has_read_ports) {
        uint32_t writer = R(number).writer;
        m->group.stale = number;
        put(m, &R(SLOT_STALE), R(number));
        R(SLOT_STALE).writer = writer;
    }
    put(m, &R(number), gated(m, value, R(number)));
}

static inline void write_result(Machine *m, uint32_t number, Word value)
{
    emit(m, SIGNAL_RESULT, value);
    write_register(m, number, number == PC ? apply_constant(m, LANE_ORR, value, 1) : value);
    m->group.computed |= bit(number);
}

/* Arm shifts by the low byte of ra. RV32, whose decoder sets `width`, takes its low five bits. */
static Word shift_by_register(Machine *m, const Instruction *in, int sets_carry)
{
    Word value = R(in->rm), amount = apply_constant(m, LANE_AND, R(in->ra), in->width ? 31 : 255);
    Word result = apply(m, shifts[in->shift], value, amount);
    if (sets_carry) { /* the last bit shifted out, or the old carry if there was none */
        Word almost = apply(m, shifts[in->shift], value, apply_constant(m, LANE_SUB, amount, 1));
        Word carry = in->shift == SHIFT_LSL ? apply_constant(m, LANE_LSR, almost, 31) : almost;
        Word none = apply_constant(m, LANE_EQUAL, amount, 0);
        set_flag(m, FLAG_C, blend(m, none, get_flag(m, FLAG_C), carry), 0);
    }
    return result;
}

/* rm through the barrel shifter, by the instruction's own amount. */
static Word shift_by_immediate(Machine *m, const Instruction *in, int sets_carry)
{
    Word value = R(in->rm), result;
    if (in->shift == SHIFT_RRX)
        result = apply(m, LANE_ORR, apply_constant(m, LANE_LSR, value, 1),
                       apply_constant(m, LANE_LSL, get_flag(m, FLAG_C), 31));
    else
        result = apply_constant(m, shifts[in->shift], value, in->amount);
    if (sets_carry)
        set_flag(m, FLAG_C, value, in->shift == SHIFT_LSL ? 32 - in->amount : in->amount - 1);
    return result;
}

static inline Word second_operand(Machine *m, const Instruction *in, int sets_carry)
{
    if (in->rm == ABSENT && in->shift == SHIFT_NONE) {
        if (sets_carry && (in->traits & IMMEDIATE_CARRY))
            set_flag(m, FLAG_C, uniform(in->immediate), 31);
        return uniform(in->immediate);
    }
    if (in->shift == SHIFT_NONE)
        return R(in->rm);
    Word shifted =
        in->amount ? shift_by_immediate(m, in, sets_carry) : shift_by_register(m, in, sets_carry);
    emit(m, SIGNAL_SHIFTED, shifted);
    return shifted;
}

static Word arithmetic(Machine *m, uint32_t operation, Word a, Word b, int sets_flags)
{
    int subtracts = operation >= OP_SUB;
    if (operation == OP_RSB) {
        Word swapped = a;
        a = b;
        b = swapped;
    }
    Word result = subtracts ? apply(m, LANE_SUB, a, b) : apply(m, LANE_ADD, a, b);
    if (operation == OP_ADC || operation == OP_SBC)
        result = apply(m, LANE_ADD, result,
                       apply_constant(m, LANE_SUB, get_flag(m, FLAG_C), (uint32_t)subtracts));
    if (sets_flags)
        set_carry_and_overflow(m, a, b, result, subtracts);
    return result;
}

/* 1 where a is less than b, and otherwise 0: the borrow of a - b. */
static Word less(Machine *m, Word a, Word b, int is_signed)
{
    if (is_signed) { /* flipping the sign bits makes it an unsigned comparison */
        a = apply_constant(m, LANE_EOR, a, 1u << 31);
        b = apply_constant(m, LANE_EOR, b, 1u << 31);
    }
    Word same = apply(m, LANE_BIC, apply(m, LANE_SUB, a, b), apply(m, LANE_EOR, a, b));
    return apply_constant(m, LANE_LSR, apply(m, LANE_ORR, apply(m, LANE_BIC, b, a), same), 31);
}

/* 1 where a BRANCH_COMPARE is taken. Its conditions are Arm's EQ, NE, HS, LO, GE and LT. */
Word compare(Machine *m, const Instruction *in)
{
    uint32_t condition = in->amount;
    if (condition >= IF_HS)
        return apply_constant(m, LANE_EOR, less(m, R(in->rn), R(in->rm), condition > IF_LO),
                              ~condition & 1);
    Word equal = apply_constant(m, LANE_AND, apply(m, LANE_EQUAL, R(in->rn), R(in->rm)), 1);
    return apply_constant(m, LANE_EOR, equal, condition);
}

static inline Word data_processing(Machine *m, const Instruction *in, int sets_flags)
{
    Word a = R(in->rn), b = second_operand(m, in, sets_flags && in->operation < OP_ADD);
    int copies = in->operation == OP_MOV && in->shift == SHIFT_NONE;
    emit(m, SIGNAL_ALU_INPUT, b);
    if (!copies || in->rm != ABSENT)
        emit(m, copies ? SIGNAL_MOVED : SIGNAL_PROCESSED, R(in->rm));
    switch (in->operation) {
    case OP_AND:
        return apply(m, LANE_AND, a, b);
    case OP_BIC:
        return apply(m, LANE_BIC, a, b);
    case OP_ORR:
        return apply(m, LANE_ORR, a, b);
    case OP_ORN:
        return apply(m, LANE_ORN, a, b);
    case OP_EOR:
        return apply(m, LANE_EOR, a, b);
    case OP_MOV:
        return b;
    case OP_LESS:
        return less(m, a, b, (in->traits & SIGNED) != 0);
    case OP_MVN:
        return apply_constant(m, LANE_EOR, b, 0xffffffff);
    default:
        return arithmetic(m, in->operation, a, b, sets_flags);
    }
}

/* The low `bits` bits of a word, extended as the instruction says. */
static Word extend(Machine *m, const Instruction *in, Word value, uint32_t bits)
{
    if (!(in->traits & SIGNED))
        return apply_constant(m, LANE_AND, value, 0xffffffff >> (32 - bits));
    return apply_constant(m, LANE_ASR, apply_constant(m, LANE_LSL, value, 32 - bits), 32 - bits);
}

static Word extract(Machine *m, const Instruction *in)
{
    Word source = R(in->rm == ABSENT ? in->rn : in->rm);
    Word bits = extend(m, in, apply_constant(m, LANE_ROR, source, in->amount), in->width);
    return in->rm == ABSENT ? bits : apply(m, LANE_ADD, bits, R(in->rn));
}

static Word insert(Machine *m, Word into, Word bits, uint32_t lowest, uint32_t width)
{
    uint32_t mask = (0xffffffff >> (32 - width)) << lowest;
    bits = apply_constant(m, LANE_AND, apply_constant(m, LANE_LSL, bits, lowest), mask);
    return apply(m, LANE_ORR, apply_constant(m, LANE_BIC, into, mask), bits);
}

/* The term for one half of a scalar instruction's result. */
static uint32_t scalar_term(const Instruction *in, int high)
{
    int is_signed = (in->traits & SIGNED) != 0;
    switch (in->operation) {
    case OP_MUL_LONG:
        if (!high)
            return LANE_MUL;
        return is_signed ? TERM_SIGNED_HIGH : TERM_HIGH;
    case OP_MUL_HIGH:
        if (in->immediate) /* one factor is signed and the other is not */
            return TERM_OPAQUE;
        return is_signed ? TERM_SIGNED_HIGH : TERM_HIGH;
    case OP_DIVIDE:
        return is_signed ? TERM_SIGNED_QUOTIENT : TERM_QUOTIENT;
    case OP_CLZ:
        return TERM_CLZ;
    case OP_RBIT:
        return TERM_RBIT;
    default:
        return TERM_OPAQUE;
    }
}

/* `words` holds rd, ra, GE and Q. Tracking must not count those that are only overwritten. */
static void take_results(Machine *m, const Instruction *in, Word a, Word b, Word words[4],
                         Vector *results[4])
{
    int accumulates = in->operation != OP_MUL_LONG;
    const Word operands[6] = {a,
                              b,
                              accumulates && in->traits & DUAL ? words[0] : uniform(0),
                              accumulates ? words[1] : uniform(0),
                              in->operation == OP_SEL ? words[2] : uniform(0),
                              words[3]};
    uint32_t bits = in->operation == OP_CLZ ? 63 : 0xffffffff; /* a count is at most 32 */
    for (int j = 0; j < (in->traits & DUAL ? 2 : 1); j++)
        words[j] = track_function(m, scalar_term(in, j), operands, 5, bits, results[j]);
    if (in->operation == OP_PARALLEL && in->amount == PARALLEL_WRAPS)
        words[2] = track_function(m, TERM_OPAQUE, operands, 2, 15, results[2]);
    words[3] = track_function(m, TERM_OPAQUE, operands, 6, 1, results[3]);
}

static void run_scalar(Machine *m, const Instruction *in)
{
    Word a = R(in->rn), b = second_operand(m, in, 0);
    Word words[4] = {R(in->rd), R(in->ra), R(SLOT_GE), R(SLOT_Q)};
    int varies = a.vector || b.vector;
    Vector *results[4];

    for (int j = 0; j < 4; j++) {
        varies |= words[j].vector != NULL;
        results[j] = new_vector(m);
    }
    for (int i = 0; i < (varies ? m->lanes : 1); i++) {
        ScalarState state = {in_lane(words[0], i), in_lane(words[1], i), in_lane(words[2], i),
                             in_lane(words[3], i)};
        scalar_operation(in, in_lane(a, i), in_lane(b, i), &state);
        results[0]->lane[i] = state.low, results[1]->lane[i] = state.high;
        results[2]->lane[i] = state.ge, results[3]->lane[i] = state.q;
    }
    if (varies)
        take_results(m, in, a, b, words, results);
    for (int j = 0; j < 4 && !varies; j++)
        words[j] = uniform(results[j]->lane[0]);
    write_result(m, in->rd, words[0]);
    if (in->traits & DUAL)
        write_result(m, in->ra, words[1]);
    put(m, &R(SLOT_GE), gated(m, words[2], R(SLOT_GE)));
    put(m, &R(SLOT_Q), gated(m, words[3], R(SLOT_Q)));
}

/* Under some rules, each word of a transfer also passes the operand latches. */
static inline void pass_word(Machine *m, const Instruction *in, Word in_register, Word in_memory)
{
    const Word words[] = {[OLD_REGISTER] = in_register, [OLD_MEMORY] = in_memory};
    if (in->word_a != KEEP || in->word_b != KEEP)
        drive_operands(m, in->word_a == KEEP ? NULL : &words[in->word_a],
                       in->word_b == KEEP ? NULL : &words[in->word_b]);
}

/* What a transfer of one register leaves behind, apart from the buses. */
static inline void remember_word(Machine *m, const Instruction *in, uint32_t number, Word word)
{
    int stores = in->kind == KIND_STORE || in->kind == KIND_STORE_MULTIPLE;
    if (in->kind >= KIND_LOAD_MULTIPLE && in->rn == SP) {
        emit(m, SIGNAL_STACKED, word);
        m->group.last_stored = ABSENT;
    } else if (stores && is_wired(m, SIGNAL_STORED_REGISTER)) {
        emit(m, SIGNAL_STORED_REGISTER, word);
        m->group.last_stored = number;
    }
}

/*
 * Any load or store. Its last cycles carry one register each, and the one before them forms the
 * address. With no cycle to spare, the address shares the first register's.
 */
static void transfer(Machine *m, const Instruction *in, uint32_t cycles)
{
    int multiple = in->kind == KIND_LOAD_MULTIPLE || in->kind == KIND_STORE_MULTIPLE;
    int loads = in->kind == KIND_LOAD || in->kind == KIND_LOAD_MULTIPLE;
    uint32_t numbers[MAX_TRANSFERRED], count = 0, width = multiple ? 4 : in->width;
    Word data[MAX_TRANSFERRED], base = R(in->rn), offset;

    if (multiple) {
        for (uint32_t list = in->immediate, number = in->amount; list; list >>= 1, number++)
            if (list & 1)
                numbers[count++] = number;
        offset = uniform(in->traits & NEGATE ? 0 - 4 * count : 4 * count);
    } else {
        numbers[count++] = in->rd;
        if (in->traits & DUAL)
            numbers[count++] = in->ra;
        offset = in->rm == ABSENT ? uniform(in->immediate)
                                  : apply_constant(m, LANE_LSL, R(in->rm), in->amount);
    }
    for (uint32_t i = 0; i < count; i++)
        data[i] = R(numbers[i]);
    Word moved = apply(m, LANE_ADD, base, offset), address = in->traits & POST_INDEX ? base : moved;
    uint32_t alignment = multiple || in->traits & (DUAL | EXCLUSIVE | ALIGNED) ? width : 1;

    idle(m, cycles > count ? cycles - count - 1 : 0);
    read_operands(m, in);
    emit(m, SIGNAL_ADDRESS, address);
    if (in->traits & WRITEBACK)
        write_register(m, in->rn, moved);
    idle(m, cycles > count ? 1 : 0);

    if (in->traits & EXCLUSIVE) {
        Word granted = gated(m, R(SLOT_MONITOR), uniform(0));
        put(m, &R(SLOT_MONITOR), gated(m, uniform((uint32_t)loads), R(SLOT_MONITOR)));
        if (!loads) {
            write_register(m, in->ra, apply_constant(m, LANE_EOR, granted, 1));
            m->predicated = 1;
            m->predicate = apply(m, LANE_SUB, uniform(0), granted);
        }
    }
    for (uint32_t i = 0; i < count; i++) {
        Word at = apply_constant(m, LANE_ADD, address, 4 * i);
        if (i)
            emit(m, SIGNAL_ADDRESS, at);
        if (loads) {
            Word value = load(m, at, width, alignment);
            pass_word(m, in, data[i], value);
            write_register(m, numbers[i],
                           in->traits & SIGNED ? extend(m, in, value, 8 * width) : value);
            remember_word(m, in, numbers[i], value);
        } else {
            pass_word(m, in, data[i], store(m, at, width, alignment, data[i]));
            remember_word(m, in, numbers[i], data[i]);
        }
        end_cycle(m);
    }
    int is_single = count == 1 && !multiple;
    if (m->timing.is_pipelined) {
        idle(m, !is_single || (!loads && in->rm != ABSENT));
        m->group.overlaps = is_single && loads;
    } else {
        m->group.overlaps = is_single && !(in->traits & (WRITEBACK | BRANCHES));
    }
    m->group.loaded = loads ? bit(in->rd) : 0;
}

static void branch_by_table(Machine *m, const Instruction *in)
{
    Word index = apply_constant(m, LANE_LSL, R(in->rm), in->width / 2);
    Word address = apply(m, LANE_ADD, R(in->rn), index);
    read_operands(m, in);
    emit(m, SIGNAL_ADDRESS, address);
    end_cycle(m);
    Word entry = load(m, address, in->width, 1);
    jump(m, apply_constant(m, LANE_ADD, apply_constant(m, LANE_LSL, entry, 1), R(PC).value | 1));
    end_cycle(m);
}

/* Everything that does its work in its first cycle. */
static inline void compute(Machine *m, const Instruction *in, int sets_flags)
{
    Word result;
    switch (in->kind) {
    case KIND_DATA:
        result = data_processing(m, in, sets_flags);
        break;
    case KIND_MOVE_TOP:
        result = insert(m, R(in->rd), uniform(in->immediate), 16, 16);
        break;
    case KIND_EXTRACT:
        result = extract(m, in);
        break;
    case KIND_INSERT:
        result = insert(m, R(in->rd), R(in->rn), in->amount, in->width);
        break;
    case KIND_REVERSE:
        result = apply_constant(m, LANE_REVERSE, R(in->rm), 0);
        if (in->shift != SHIFT_NONE)
            result = apply_constant(m, shifts[in->shift], result, in->amount);
        break;
    case KIND_MULTIPLY:
        result = apply(m, LANE_MUL, R(in->rn), R(in->rm));
        result = apply(m, in->traits & NEGATE ? LANE_SUB : LANE_ADD, R(in->ra), result);
        break;
    case KIND_READ_STATUS:
        result = get_status(m);
        break;
    case KIND_SCALAR:
        run_scalar(m, in);
        return;
    case KIND_JUMP:
        result = apply_constant(m, LANE_ADD, R(in->rm), in->immediate);
        jump(m, apply_constant(m, LANE_ORR, result, 1));
        if (in->traits & LINK)
            write_register(m, in->rd, uniform(m->group.address + in->size));
        return;
    case KIND_BRANCH:
    case KIND_BRANCH_COMPARE:
    case KIND_BRANCH_ZERO:
    case KIND_BRANCH_REGISTER:
        jump(m, in->kind == KIND_BRANCH_REGISTER ? R(in->rm) : uniform(in->immediate | 1));
        if (in->traits & LINK)
            write_register(m, LR, uniform((m->group.address + in->size) | 1));
        return;
    case KIND_IF_THEN:
        m->group.if_then = in->immediate;
        return;
    case KIND_WRITE_STATUS:
        set_status(m, R(in->rn), in->immediate);
        emit_flags(m);
        return;
    case KIND_CLEAR_EXCLUSIVE:
        put(m, &R(SLOT_MONITOR), gated(m, uniform(0), R(SLOT_MONITOR)));
        return;
    default:
        return;
    }
    if (sets_flags) {
        set_zero_and_negative(m, result);
        emit_flags(m);
    }
    write_result(m, in->rd, result);
}

/* An instruction that BRANCHES comes here only if it is taken. See skip_branch(). */
void execute(Machine *m, const Instruction *in, int in_it_block, uint32_t extra_cycles)
{
    Group *g = &m->group;
    uint32_t cycles = in->cycles + extra_cycles;
    int overlaps = g->overlaps && !(g->loaded & addressing(in));

    g->computed = 0;
    g->overlaps = 0;
    if (is_transfer(in)) {
        if (overlaps && in->kind == KIND_LOAD && !(in->traits & DUAL))
            cycles -= m->timing.overlap;
        transfer(m, in, m->timing.is_pipelined ? 0 : cycles);
    } else if (in->kind == KIND_BRANCH_TABLE) {
        branch_by_table(m, in);
    } else if (in->kind == KIND_MOVE_PAIR) {
        read_operands(m, in);
        write_result(m, in->rd, R(in->rn));
        end_cycle(m);
        write_result(m, in->ra, R(in->rm));
        end_cycle(m);
    } else {
        read_operands(m, in);
        compute(m, in,
                in->traits & (in_it_block ? SETS_FLAGS : SETS_FLAGS | SETS_FLAGS_OUTSIDE_IT));
        idle(m, cycles);
    }
    if (in->traits & BRANCHES) {
        idle(m, cycles_of_taken_branch(m, in));
        g->has_branched = m->timing.unaligned_target != 0;
    }
}

/* A branch that is not taken costs one cycle. One that compares has read its registers by then. */
void skip_branch(Machine *m, const Instruction *in)
{
    m->group.computed = 0;
    m->group.overlaps = 0;
    if (in->kind == KIND_BRANCH_ZERO || in->kind == KIND_BRANCH_COMPARE)
        read_operands(m, in);
    else
        read_ports(m, in);
    end_cycle(m);
}
