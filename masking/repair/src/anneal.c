/*
 * Simulated annealing, in a short window about each leak or clear in turn. Within a window a leak
 * is allowed at a rising price. What still leaks at the end gets clears, and the window is kept
 * only if the block is then cheaper. So the result is never worse than what it started from.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "block.h"

/* The last part of a window's moves is so cold that it only undoes needless changes. */
enum { STAGES = 24, COLD_STAGES = 3 };

static double between(double first, double last, int stage)
{
    return first * pow(last / first, (double)stage / (STAGES - COLD_STAGES - 1));
}

static void anneal_window(Block *block, const Schedule *schedule, int start, int after)
{
    Edit edit;
    for (int stage = 0; stage < STAGES; stage++) {
        int is_cold = stage >= STAGES - COLD_STAGES;
        double heat = is_cold ? CHANGE / 2.0 : between(schedule->hottest, schedule->coldest, stage);
        double leak_price =
            is_cold ? schedule->last_leak_price
                    : between(schedule->first_leak_price, schedule->last_leak_price, stage);
        for (int move = 0; move < schedule->moves / STAGES; move++) {
            int width = block->length - after - start;
            Cost change;
            if (width < 1)
                return;
            if (!propose(block, start + below(block, width), schedule->may_regroup, &edit) ||
                !try_edit(block, edit.start, edit.stop, edit.with, edit.count, &change))
                continue;
            double rise = change.price + leak_price * change.leaks / FIRST_LEAK;
            if (rise <= 0 || rise < -heat * log((1 + below(block, 1 << 24)) / 16777216.0))
                make_edit(block, edit.start, edit.stop, edit.with, edit.count);
        }
    }
}

static int is_trouble(const Block *block, const Schedule *schedule, int position)
{
    const Cost *cost = &block->costs[position];
    if (schedule->focus == ON_CHANGES)
        return cost->price % CYCLE && position < block->length - 1;
    return cost->leaks || (schedule->focus == ON_CLEARS && is_paid(block, &block->code[position]));
}

static int save(const Block *block, Instruction *copy)
{
    memcpy(copy, block->code, block->length * sizeof *copy);
    return block->length;
}

static void restore(Block *block, const Instruction *copy, int length)
{
    memcpy(block->code, copy, length * sizeof *copy);
    block->length = length;
    run_all(block);
}

static void mend(Block *block, int start, int after)
{
    insert_clears(block, start, block->length - after);
    drop_idle_clears(block, start, block->length - after);
}

/* One sweep. It returns 0 if there is no memory. */
int anneal(Block *block, const Schedule *schedule)
{
    Instruction *best = malloc(2 * block->room * sizeof *best), *first = best + block->room;
    if (!best)
        return 0;
    for (int position = 0; position < block->length; position++) {
        if (!is_trouble(block, schedule, position))
            continue;
        int start = position - schedule->width / 4 - below(block, schedule->width / 4 + 1);
        start = start < 0 ? 0 : start;
        int after = block->length - start - schedule->width;
        after = after < 0 ? 0 : after;

        /* What leaks further on is left for later windows. */
        int first_length = save(block, first);
        mend(block, start, after);
        int64_t price = block->price, leaks = block->leaks;
        int best_length = save(block, best);
        restore(block, first, first_length);
        anneal_window(block, schedule, start, after);
        mend(block, start, after);
        if (block->leaks > leaks)
            mend(block, 0, 0);
        if (block->leaks > leaks || (block->leaks == leaks && block->price > price))
            restore(block, best, best_length);
        int next = block->length - after - (after ? schedule->width / 4 : 0);
        position = next > position || !after ? next : position;
    }
    free(best);
    return 1;
}
