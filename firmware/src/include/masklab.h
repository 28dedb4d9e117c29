/* The interface between masklab and the code that it measures. Including it is optional. */
#ifndef MASKLAB_H
#define MASKLAB_H

/* A mark is an address and a kind in a section that is never loaded, so it costs no instruction. */
#define MASKLAB_MARK_BEGIN 1
#define MASKLAB_MARK_END 2
#define MASKLAB_MARK_ROUND 3
#define MASKLAB_MARK_PUBLIC 4 /* the next instruction's result is no secret */

#ifdef __riscv
#define MASKLAB_MOVE mv
#else
#define MASKLAB_MOVE mov
#endif

#ifdef __ASSEMBLER__
/* clang-format off */
.macro masklab_mark kind
.Lmasklab_mark\@:
    .pushsection .masklab_marks, "", %progbits
    .4byte .Lmasklab_mark\@, \kind
    .popsection
.endm
#define MASKLAB_BEGIN masklab_mark MASKLAB_MARK_BEGIN
#define MASKLAB_END masklab_mark MASKLAB_MARK_END
#define MASKLAB_PUBLIC(register) masklab_mark MASKLAB_MARK_PUBLIC; MASKLAB_MOVE register, register
/* clang-format on */
#else

#include <stdint.h>

#define MASKLAB_TEXT_(name) #name
#define MASKLAB_TEXT(name) MASKLAB_TEXT_(name)

/* On AArch64 only a bare image has marks: a program for an operating system has no 32-bit
 * addresses. */
#if defined(__aarch64__) && defined(__ELF__) && !__STDC_HOSTED__
#define MASKLAB_WORD_OPERAND "%w0"
#elif defined(__arm__) || defined(__riscv)
#define MASKLAB_WORD_OPERAND "%0"
#endif

#ifdef MASKLAB_WORD_OPERAND
#define MASKLAB_MARK_TEXT_(kind)                                                                   \
    ".Lmasklab_mark%=:\n"                                                                          \
    ".pushsection .masklab_marks, \"\", %%progbits\n"                                              \
    ".4byte .Lmasklab_mark%=, " #kind "\n"                                                         \
    ".popsection"
#define MASKLAB_MOVE_TEXT                                                                          \
    "\n" MASKLAB_TEXT(MASKLAB_MOVE) " " MASKLAB_WORD_OPERAND ", " MASKLAB_WORD_OPERAND
#else
#define MASKLAB_MARK_TEXT_(kind) ""
#define MASKLAB_MOVE_TEXT ""
#endif
#define MASKLAB_MARK_TEXT(kind) MASKLAB_MARK_TEXT_(kind)

/*
 * Only what runs between MASKLAB_BEGIN and MASKLAB_END is recorded. Memory accesses stay on their
 * side of a mark, but a compiler may move arithmetic across one: pin such values with MASKLAB_KEEP.
 */
#define MASKLAB_BEGIN __asm__ volatile(MASKLAB_MARK_TEXT(MASKLAB_MARK_BEGIN) : : : "memory")
#define MASKLAB_END __asm__ volatile(MASKLAB_MARK_TEXT(MASKLAB_MARK_END) : : : "memory")

/*
 * An optimisation barrier. The variable is computed by this point, and the compiler forgets how, so
 * it cannot regroup a masked expression into one that joins the shares.
 */
#define MASKLAB_KEEP(variable) __asm__ volatile("" : "+r"(variable))

/*
 * Says that a variable, such as the verdict on a tag, is no secret from here on, so the code may
 * branch on it. It may be of any size, costs one move for each word, and gives the variable's
 * value.
 */
#define MASKLAB_PUBLIC(variable)                                                                   \
    __extension__({                                                                                \
        __typeof__(variable) *masklab_place = &(variable);                                         \
        masklab_declassify((void *)masklab_place, sizeof *masklab_place);                          \
        *masklab_place;                                                                            \
    })

static inline __attribute__((always_inline)) void masklab_declassify(void *place, unsigned size)
{
    for (unsigned at = 0; at < size; at += 4) {
        uint32_t word = 0;
        __builtin_memcpy(&word, (char *)place + at, size - at < 4 ? size - at : 4);
        __asm__ volatile(MASKLAB_MARK_TEXT(MASKLAB_MARK_PUBLIC) MASKLAB_MOVE_TEXT
                         : "+r"(word)
                         :
                         : "cc");
        __builtin_memcpy((char *)place + at, &word, size - at < 4 ? size - at : 4);
    }
}

/*
 * The function under test. With --shares N, output, input and key each hold N shares back to
 * back. The buffers are word-aligned, and `random` is fresh for every call.
 */
void masklab_target(uint8_t *output, const uint8_t *input, const uint8_t *key,
                    const uint8_t *random);

/* Optional. It runs once, after reset. */
void masklab_setup(void);

#endif
#endif
