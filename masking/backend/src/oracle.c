/* The answers of ../hazards.py, each of which is asked for only once. */
#include <stdlib.h>
#include <string.h>

#include "schedule.h"

enum { EMPTY, NO, YES, FIRST_ROOM = 1 << 10 };

static Answer *slot_for(const Oracle *oracle, const Answer *wanted)
{
    uint64_t hash = wanted->question;
    for (int i = 0; i < MOST_VALUES; i++)
        hash = (hash + (uint32_t)wanted->values[i]) * 0x9e3779b97f4a7c15u;
    for (size_t at = hash >> 32;; at++) {
        Answer *slot = &oracle->answers[at & (oracle->room - 1)];
        if (slot->answer == EMPTY || !memcmp(slot, wanted, offsetof(Answer, answer)))
            return slot;
    }
}

static int grow(Oracle *oracle)
{
    Oracle old = *oracle;
    oracle->room = old.room ? 4 * old.room : FIRST_ROOM;
    if (!(oracle->answers = calloc(oracle->room, sizeof(Answer)))) {
        *oracle = old;
        return 0;
    }
    for (size_t at = 0; at < old.room; at++)
        if (old.answers[at].answer != EMPTY)
            *slot_for(oracle, &old.answers[at]) = old.answers[at];
    free(old.answers);
    return 1;
}

/* After a failure every answer is no, and the search stops at its next step. */
static int answer(Oracle *oracle, Answer wanted, int count)
{
    if (oracle->has_failed || (2 * oracle->used >= oracle->room && !grow(oracle))) {
        oracle->has_failed = 1;
        return 0;
    }
    Answer *slot = slot_for(oracle, &wanted);
    if (slot->answer == EMPTY) {
        int is_so = oracle->ask(oracle->asked, wanted.question, wanted.values, count);
        oracle->has_failed = is_so < 0;
        wanted.answer = is_so > 0 ? YES : NO;
        *slot = wanted;
        oracle->used++;
    }
    return slot->answer == YES;
}

/* Each value alone is harmless. Public ones do not count, and two equal ones cancel. */
int are_harmless(Oracle *oracle, const int32_t *values, int count)
{
    Answer wanted = {{PUBLIC, PUBLIC, PUBLIC, PUBLIC}, IS_HARMLESS, EMPTY};
    int32_t *sorted = wanted.values;
    int left = 0;
    for (int i = 0; i < count; i++) {
        int32_t value = values[i];
        int at = 0;
        if (value == PUBLIC)
            continue;
        while (at < left && sorted[at] < value)
            at++;
        if (at < left && sorted[at] == value) {
            for (left--; at < left; at++)
                sorted[at] = sorted[at + 1];
            sorted[left] = PUBLIC;
            continue;
        }
        for (int later = left++; later > at; later--)
            sorted[later] = sorted[later - 1];
        sorted[at] = value;
    }
    return left < 2 || answer(oracle, wanted, left);
}

int may_meet(Oracle *oracle, int32_t old, int32_t fresh)
{
    if (old == PUBLIC || fresh == PUBLIC || old == fresh)
        return 1;
    int32_t low = old < fresh ? old : fresh, high = old < fresh ? fresh : old;
    return answer(oracle, (Answer){{low, high, PUBLIC, PUBLIC}, IS_HARMLESS, EMPTY}, 2);
}

int hide_from_zero_flag(Oracle *oracle, int32_t old, int32_t fresh)
{
    if (old == PUBLIC || fresh == PUBLIC || old == fresh)
        return 1;
    return answer(oracle, (Answer){{old, fresh, PUBLIC, PUBLIC}, HIDES_FROM_ZERO_FLAG, EMPTY}, 2);
}
