/*
 * Lanes that branch apart, and meet again.
 *
 * Of all groups, the one that is deepest in calls runs first, and of those the one at the lowest
 * address. So a group that has left a loop or skipped a branch waits for the others to catch up.
 * This order is only a guess at where they will meet: joining is right wherever it is done.
 */
#include <string.h>

#include "machine.h"

/* Recounts the running group after its members changed, and collapses the words that they now agree
 * on. */
static void regroup(Machine *m)
{
    Group *g = &m->group;
    Vector *members = new_vector(m);

    g->size = 0;
    for (int i = m->lanes - 1; i >= 0; i--) {
        members->lane[i] = 0u - g->member[i];
        if (g->member[i]) {
            g->size++;
            g->first = i;
        }
    }
    for (int slot = 0; slot < SLOT_MEMBERS; slot++) {
        Word word = collapse_if_uniform(m, g->slot[slot]);
        put(m, &g->slot[slot], word);
        g->slot[slot].writer = word.writer;
    }
    put(m, &g->slot[SLOT_MEMBERS], varying(members));
}

static int runs_before(const Group *a, const Group *b)
{
    if (!a->position || !b->position)
        return !a->position;
    return a->depth != b->depth ? a->depth > b->depth : a->position < b->position;
}

static Group *next_waiting(Machine *m)
{
    return &m->waiting[m->order[m->waiting_count - 1]];
}

/* Puts a copy of the running group among those that wait, in its turn. */
static Group *add_waiting(Machine *m, uint32_t position)
{
    int at = m->waiting_count++;
    uint16_t index = m->order[at];
    Group *copy = &m->waiting[index];

    *copy = m->group;
    copy->position = position;
    for (; at && runs_before(&m->waiting[m->order[at - 1]], copy); at--)
        m->order[at] = m->order[at - 1];
    m->order[at] = index;
    return copy;
}

/* The next group that waits becomes the running one. */
void resume(Machine *m)
{
    m->group = *next_waiting(m);
    m->waiting_count--;
    m->current = NULL;
    if (!m->group.size) /* it has just been split off */
        regroup(m);
    update_sampling(m);
}

/*
 * Returns the word's value in the group's first lane. Lanes with other values wait as a new group,
 * which starts this step again. So nothing may change in a step before its last call of this.
 */
uint32_t agree(Machine *m, Word word, uint32_t seen)
{
    Group *g = &m->group;
    Word collapsed = collapse_if_uniform(m, word);
    if (!collapsed.vector)
        return collapsed.value;
    if (m->tracker)
        return track_decision(m, word, seen);

    uint32_t value = in_lane(word, g->first);
    Group *others = add_waiting(m, 0);
    others->size = 0;
    for (int slot = 0; slot < SLOT_COUNT; slot++)
        if (g->slot[slot].vector)
            g->slot[slot].vector->holders++;
    EACH_LANE (m, i) {
        uint8_t agrees = word.vector->lane[i] == value;
        others->member[i] &= !agrees;
        g->member[i] &= agrees;
    }
    note(m, seen);
    regroup(m);
    return value;
}

/* Whether two groups at one instruction agree in all that is kept only once for a group. */
static int can_join(const Group *a, const Group *b)
{
    const Word stacks[2] = {a->slot[SP], b->slot[SP]};
    int same_timing = a->computed == b->computed && a->overlaps == b->overlaps &&
                      a->has_branched == b->has_branched &&
                      (!a->overlaps || a->loaded == b->loaded) && a->arrival == b->arrival &&
                      (!a->arrival || a->arriving == b->arriving);
    int same_window = a->recording == b->recording && a->rounds == b->rounds &&
                      a->in_setup == b->in_setup && a->returns_to == b->returns_to &&
                      a->entry_stack == b->entry_stack;
    int same_history = a->stale == b->stale && a->last_stored == b->last_stored;
    return same_timing && same_window && same_history && a->if_then == b->if_then &&
           a->accesses == b->accesses && !memcmp(a->flag_rule, b->flag_rule, sizeof a->flag_rule) &&
           !stacks[0].vector && !stacks[1].vector && stacks[0].value == stacks[1].value;
}

/* Gives a group an earlier cursor. Each of its lanes keeps its own time. */
static void move_cursor_back(Machine *m, Group *g, uint32_t cursor)
{
    if (g->cursor == cursor)
        return;
    EACH_LANE (m, i)
        m->lag[i] += g->member[i] ? g->cursor - cursor : 0;
    g->cursor = cursor;
    g->has_lags = 1;
}

/* The running group takes in the next one that waits. */
static void join(Machine *m)
{
    Group *g = &m->group, *other = next_waiting(m);
    uint32_t cursor = g->cursor < other->cursor ? g->cursor : other->cursor;
    int follows_other = other->member[m->recording.followed];

    for (int slot = 0; slot < SLOT_MEMBERS; slot++) {
        if (slot == PC) /* each step sets only its value, so it must never become a vector */
            continue;
        uint32_t writer = (follows_other ? other : g)->slot[slot].writer;
        put(m, &g->slot[slot],
            blend(m, other->slot[SLOT_MEMBERS], other->slot[slot], g->slot[slot]));
        g->slot[slot].writer = writer;
    }
    for (int slot = 0; slot < SLOT_COUNT; slot++)
        put(m, &other->slot[slot], uniform(0));
    move_cursor_back(m, g, cursor);
    move_cursor_back(m, other, cursor);
    g->has_lags |= other->has_lags;
    /* The greater would add up the detours of all lanes, and call long code endless. */
    g->steps = g->steps < other->steps ? g->steps : other->steps;
    EACH_LANE (m, i)
        g->member[i] |= other->member[i];
    m->waiting_count--;
    regroup(m);
    sweep(m);
    update_sampling(m);
}

/*
 * The running group is about to go on at `target`, and others wait. Returns 1 if one of those now
 * runs instead. A group that was just split off runs first, until it has passed what split it.
 */
int take_turns(Machine *m, uint32_t target)
{
    Group *g = &m->group;
    if (!g->position)
        return 0;
    g->position = target;
    while (m->waiting_count) {
        Group *next = next_waiting(m);
        if (next->position == target && next->depth == g->depth && can_join(g, next)) {
            join(m);
        } else if (runs_before(next, g)) {
            add_waiting(m, target);
            resume(m);
            return 1;
        } else {
            break;
        }
    }
    return 0;
}

/* A branch has been taken. */
void count_depth(Machine *m, const Instruction *in)
{
    int pops = in->kind == KIND_LOAD_MULTIPLE || (in->kind == KIND_LOAD && in->rn == SP);
    if (in->traits & LINK)
        m->group.depth++;
    else if (pops || (in->rm == LR && in->kind != KIND_BRANCH_COMPARE))
        m->group.depth--;
}
