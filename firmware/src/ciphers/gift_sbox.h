/* The GIFT S-box on four slices, for both sizes (Adomnicai, Najm and Peyrin, section 2.1). */
#ifndef GIFT_SBOX_H
#define GIFT_SBOX_H

#include "block.h"
#include "gates.h"

#define SHARE_OPERANDS(s, i)                                                                       \
    "+r"(s[0].share[i]), "+r"(s[1].share[i]), "+r"(s[2].share[i]), "+r"(s[3].share[i])
#if SHARES == 1
#define MARK_GIFT_ROUND(s) MARK_ROUND(SHARE_OPERANDS(s, 0))
#elif __ARM_ARCH_ISA_THUMB == 1 /* too few registers for both shares */
#define MARK_GIFT_ROUND(s) MARK_ROUND("+m"(*(word(*)[4])(s)))
#else
#define MARK_GIFT_ROUND(s) MARK_ROUND(SHARE_OPERANDS(s, 0), SHARE_OPERANDS(s, 1))
#endif

/* Every non-linear step is a Toffoli gate, so masked GIFT needs no fresh randomness. */
INLINE void sub_cells(word s[4])
{
    word s0 = s[0], s1 = s[1], s2 = s[2], s3 = s[3];
    s1 = toffoli(s1, s0, s2);
    s0 = toffoli(s0, s1, s3);
    s2 = toffoli(invert(s2), invert(s0), invert(s1)); /* s2 ^= s0 | s1 */
    s3 = xor2(s3, s2);
    s1 = xor2(s1, s3);
    s3 = invert(s3);
    s2 = toffoli(s2, s0, s1);
    s[0] = s3, s[1] = s1, s[2] = s2, s[3] = s0;
}

INLINE void inverse_sub_cells(word s[4])
{
    word s0 = s[3], s1 = s[1], s2 = s[2], s3 = s[0];
    s2 = toffoli(s2, s0, s1);
    s3 = invert(s3);
    s1 = xor2(s1, s3);
    s3 = xor2(s3, s2);
    s2 = toffoli(invert(s2), invert(s0), invert(s1));
    s0 = toffoli(s0, s1, s3);
    s1 = toffoli(s1, s0, s2);
    s[0] = s0, s[1] = s1, s[2] = s2, s[3] = s3;
}

#endif
