"""A seeded writer of small masked programs with state, public branches and planted flaws.

Whether a program is flawed is not decided here: a flaw may lie on a path that no call takes, or be optimised
away. brute_force.py decides it. So that it can, shares meet only bit by bit, and each program says which few
values of its inputs, and how many calls, show all that it can do.
"""

import math
import random
from dataclasses import dataclass, field

ONES = 0xFFFF_FFFF
TEMPLATE = """#include <masklab.h>
volatile struct {{
    uint32_t calls, phase, mode, last, ready, order[4], drawn, mask, share, queue[2], slow;
}} masklab_state;
#define S masklab_state
static volatile uint32_t sink, history[8];
static const volatile uint8_t modes[64] = {{[{special}] = 1}};
#define K(share) ((const volatile uint32_t *)key)[share]
#define R (*(const volatile uint32_t *)random)
#define KEEP(value) __extension__({{ uint32_t kept = (value); MASKLAB_KEEP(kept); kept; }})
#define WAIT (sink = 1, sink = 2, sink = 3, sink = 4, sink = 5)

void masklab_target(uint8_t *output, const uint8_t *input, const uint8_t *key, const uint8_t *random)
{{
    uint32_t p = ((const uint32_t *)input)[0] ^ ((const uint32_t *)input)[1];
    MASKLAB_PUBLIC(p);
    {before}
    MASKLAB_BEGIN;
    sink = K(0);
    {inside}
    MASKLAB_END;
    {after}
}}
"""


@dataclass
class Program:
    text: str = ""
    publics: set = field(default_factory=lambda: {0})
    keys: set = field(default_factory=lambda: {0, ONES})
    uses_random: bool = False
    #: After `start` calls, the conditions on its counters repeat with this period.
    start: int = 2
    period: int = 1

    @property
    def calls(self):
        return self.start + self.period + 1


class Writer:
    def __init__(self, seed):
        self.dice, self.program = random.Random(seed), Program()
        self.before, self.after = {}, {}  # as ordered sets
        self.special, self.used = self.dice.randrange(4, 64), set()

    def public(self, text, *values):
        self.program.publics.update(values)
        return text

    def counter(self, text, start=0, period=1):
        self.before["uint32_t n = S.calls++;"] = None
        self.program.start = max(self.program.start, start + 1)
        self.program.period = math.lcm(self.program.period, period)
        return text

    def phase(self, text):
        self.after["S.phase = S.phase == 2 ? 0 : S.phase + 1;"] = None
        self.program.period = math.lcm(self.program.period, 3)
        return text

    def remembered(self, text, update, *values):
        self.after[update] = None
        return self.public(text, *values)

    def order(self, text):
        building = "for (uint32_t i = 0; i < 4; i++) S.order[i] = 3 - i;"
        self.before[f"if (!S.ready) {{ {building} S.ready = 1; }}"] = None
        return self.public(text, 1, 2, 3)

    def condition(self):
        dice = self.dice
        small, magic, period = dice.randrange(1, 4), dice.getrandbits(32) | 256, dice.randrange(2, 6)
        return dice.choice(
            [
                lambda: self.public("p & 1", 1),
                lambda: self.public("!(p & 1)", 1),
                lambda: self.public(f"(p & 3) == {small}", small),
                lambda: self.public(f"p == {magic}u", magic),
                lambda: self.public(f"p * 2654435761u == {magic * 2654435761 & ONES}u", magic),
                lambda: self.public("modes[p & 63]", self.special),
                lambda: self.counter(f"n % {period} == {period - 1}", period=period),
                lambda: self.counter(f"n == {period}", period),
                lambda: self.counter(f"n >= {period}", period),
                lambda: self.counter("(n & 3) == 3", period=4),
                lambda: self.phase(f"S.phase == {small}"),  # it is never 3
                lambda: self.remembered("S.mode", f"if (p == {magic}u) S.mode = 1;", magic),
                lambda: self.remembered("S.last", "S.last = p & 1;", 1),
                lambda: self.order(f"S.order[p & 3] == {small + 1}"),  # it is never 4
            ]
        )()

    def random(self, text):
        self.program.uses_random = True
        return text

    def sound(self):
        return self.dice.choice(
            [
                lambda: "sink = K(0);",
                lambda: "sink = ~K(1);",
                lambda: "WAIT;",
                lambda: self.random("sink = K(0) ^ R; sink = K(1) ^ R;"),
                lambda: self.random("sink = KEEP(K(0) ^ R) ^ K(1);"),
                lambda: self.random("sink = K(1) & R;"),
                lambda: self.public("sink = K(0) & KEEP(-(p & 1));", 1),
                lambda: self.public("for (uint32_t i = 0; i < (p & 3); i++) sink = K(1);", 1, 3),
                lambda: self.counter("sink = K(0) ^ n;"),
                lambda: self.counter("history[n & 7] = K(1);"),
                lambda: self.phase("history[S.phase] = K(0);"),
                lambda: self.order("history[S.order[p & 3]] = K(0);"),
            ]
        )()

    def secret_test(self):
        if self.dice.random() < 0.5:
            return "(K(0) ^ K(1)) & 1"
        self.program.keys.add(magic := self.dice.getrandbits(32))
        return f"(K(0) ^ K(1)) == {magic}u"

    def once(self, name, make):
        """A flaw with state of its own is planted once."""
        if name in self.used:
            return self.sound()
        self.used.add(name)
        return make()

    def kept_mask(self):
        self.before["if (!S.drawn) { S.mask = R; S.drawn = 1; }"] = None
        return self.random("sink = KEEP(K(0) ^ S.mask) ^ K(1);")

    def queued(self):
        self.after["S.queue[1] = S.queue[0]; S.queue[0] = K(0) ^ K(1);"] = None
        slot = f"S.queue[{self.dice.randrange(2)}]"
        return self.dice.choice([f"sink = {slot};", f"if ({slot} & 1) WAIT;"])

    def implicit(self):
        """A secret outside the window sets a count. Unless the window uses that, it does no harm."""
        if self.dice.random() < 0.5:
            self.before[f"volatile uint32_t count = 0; if ({self.secret_test()}) {{ WAIT; count = 2; }}"] = (
                None
            )
            name = "count"
        else:
            self.after[f"S.slow = 0; if ({self.secret_test()}) {{ WAIT; S.slow = 2; }}"] = None
            name = "S.slow"
        return self.dice.choice([f"for (uint32_t i = 0; i < {name}; i++) sink = i;", f"sink = {name};"])

    def flaw(self):
        return self.dice.choice(
            [
                lambda: "sink = K(0) ^ K(1);",
                lambda: "sink = K(0) & K(1);",
                lambda: f"if ({self.secret_test()}) WAIT;",
                lambda: "sink = modes[(K(0) ^ K(1)) & 1];",
                lambda: self.counter("sink = KEEP(K(0) ^ n) ^ K(1);"),
                lambda: self.random(f"sink = KEEP(K(0) ^ KEEP(R & -!({self.condition()}))) ^ K(1);"),
                lambda: self.random(  # only two sides together do harm
                    f"{{ volatile uint32_t x = R; if ({self.condition()}) x = K(1); "
                    f"if ({self.condition()}) sink = x ^ K(0); }}"
                ),
                lambda: (
                    f"{{ volatile uint32_t x = 0; if ({self.condition()}) x = K(1); "
                    f"if ({self.condition()} && x & 1) WAIT; }}"
                ),
                lambda: self.once("mask", self.kept_mask),
                lambda: self.once("queue", self.queued),
                lambda: self.once("implicit", self.implicit),
            ]
        )()

    def guarded(self, statement):
        draw = self.dice.random()
        if draw < 0.2:
            return statement
        if draw < 0.35:
            return f"if ({self.condition()}) {{ if ({self.condition()}) {{ {statement} }} }}"
        if draw < 0.45:
            cases = [statement, self.sound(), self.sound(), "WAIT;"]
            self.dice.shuffle(cases)
            listed = " ".join(f"case {number}: {case} break;" for number, case in enumerate(cases))
            return self.public(f"switch (p & 3) {{ {listed} }}", 1, 2, 3)
        return f"if ({self.condition()}) {{ {statement} }} else {{ {self.sound()} }}"

    def write(self):
        dice = self.dice
        inside = [self.guarded(self.sound()) for _ in range(dice.randrange(2))]
        inside.append(self.guarded(self.flaw() if dice.random() < 0.6 else self.sound()))
        if dice.random() < 0.1:  # a share that every call renews may be kept for the next
            inside.append(self.random("sink = S.share; S.share = KEEP(K(0) ^ R) ^ K(1);"))
        if dice.random() < 0.1:
            self.after[f"if ({self.secret_test()}) WAIT;"] = None
        dice.shuffle(inside)
        parts = {"before": self.before, "inside": inside, "after": self.after}
        texts = {name: "\n    ".join(lines) for name, lines in parts.items()}
        self.program.text = TEMPLATE.format(special=self.special, **texts)
        return self.program
