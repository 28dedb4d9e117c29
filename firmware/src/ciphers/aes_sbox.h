/*
 * The AES S-box on eight slices, where s[i] holds bit i of every byte. The circuit is the NIST
 * Circuit Complexity team's, with 103 gates of which 32 are ANDs.
 *
 * Every product gets a fresh mask. Each wire's mask is then the same linear function of independent
 * masks as its value is of the inputs and products, so two different wires never share a mask.
 */
#ifndef AES_SBOX_H
#define AES_SBOX_H

#include "gates.h"

#define SBOX_RANDOM_WORDS (32 * (SHARES - 1))

/* Returns the first random word that it did not use. */
static __attribute__((noinline)) const uint32_t *sub_bytes(word s[8], const uint32_t *random)
{
    /* Linear forms of the input, and the products that take it down to GF(16). */
    word t1 = xor2(s[6], s[3]);
    word t2 = xor2(s[7], s[2]);
    word t3 = xor2(s[5], s[4]);
    word t4 = xor2(s[6], s[5]);
    word t5 = xor2(s[4], s[2]);
    word t6 = xor2(s[2], t1);
    word t7 = xor2(t3, t2);
    word t8 = xor2(s[0], t7);
    word t9 = xor2(s[1], t6);
    word p1 = and_fresh(s[0], t6, &random);
    word t10 = xor2(t1, t8);
    word t11 = xor2(t4, t8);
    word t12 = xor2(t9, t5);
    word t13 = xor2(p1, t2);
    word t14 = xor2(t3, t10);
    word t15 = xor2(t9, t11);
    word t16 = xor2(s[7], t12);
    word t17 = xor2(t3, t12);
    word p2 = and_fresh(t9, t10, &random);
    word p3 = and_fresh(t4, t12, &random);
    word p4 = and_fresh(t3, t11, &random);
    word t18 = xor2(t10, t16);
    word t19 = xor2(s[0], t15);
    word t20 = xor2(p4, t5);
    word p5 = and_fresh(t14, t15, &random);
    word p6 = and_fresh(s[5], t16, &random);
    word p7 = and_fresh(t17, t8, &random);
    word t21 = xor2(p6, s[3]);
    word t22 = xor2(t13, p5);
    word p8 = and_fresh(t7, t18, &random);
    word p9 = and_fresh(s[7], t19, &random);
    word t23 = xor2(p9, t15);
    word t24 = xor2(p8, t6);
    word t25 = xor2(p3, t22);
    word t26 = xor2(t21, t22);
    word t27 = xor2(t20, t25);
    word t28 = xor2(p2, t24);
    word t29 = xor2(t23, p5);
    word t30 = xor2(t24, t26);
    word t31 = xor2(p7, t25);
    word t32 = xor2(t27, t28);
    word t33 = xor2(t27, t29);

    /* Inversion in GF(16), overlapping the products that lead back to GF(256). */
    word p10 = and_fresh(t30, t31, &random);
    word t34 = xor2(t32, p10);
    word t35 = xnor2(t30, t34);
    word p11 = and_fresh(t33, t34, &random);
    word t36 = xor2(t31, p11);
    word t37 = xnor2(p10, p11);
    word t38 = xnor2(t36, t35);
    word p12 = and_fresh(t35, t37, &random);
    word p13 = and_fresh(t36, t16, &random);
    word p14 = and_fresh(t36, s[5], &random);
    word t39 = xnor2(t33, p12);
    word p15 = and_fresh(t39, t38, &random);
    word p16 = and_fresh(t39, t8, &random);
    word p17 = and_fresh(t39, t17, &random);
    word t40 = xor2(t30, p15);
    word t41 = xor2(t36, t40);
    word t42 = xor2(t39, t40);
    word p18 = and_fresh(t36, t40, &random);
    word p19 = and_fresh(t40, t12, &random);
    word p20 = and_fresh(t40, t4, &random);
    word t43 = xnor2(t35, p18);
    word p21 = and_fresh(t41, s[7], &random);
    word p22 = and_fresh(t41, t19, &random);
    word p23 = and_fresh(t42, t11, &random);
    word p24 = and_fresh(t42, t3, &random);
    word t44 = xor2(t39, t43);
    word t45 = xor2(t41, t43);
    word p25 = and_fresh(t43, s[0], &random);
    word p26 = and_fresh(t43, t6, &random);
    word t46 = xor2(t42, t45);
    word t47 = xor2(p25, p13);
    word p27 = and_fresh(t45, t15, &random);
    word p28 = and_fresh(t45, t14, &random);
    word p29 = and_fresh(t44, t7, &random);
    word p30 = and_fresh(t44, t18, &random);
    word t48 = xor2(p27, p16);
    word t49 = xor2(p27, p29);
    word p31 = and_fresh(t46, t10, &random);
    word p32 = and_fresh(t46, t9, &random);

    /* The last products, and the linear map to the output. */
    word t50 = xor2(p23, t48);
    word t51 = xor2(p31, p21);
    word t52 = xor2(p31, p24);
    word t53 = xor2(p20, t48);
    word t54 = xor2(p32, t49);
    word t55 = xor2(p14, t49);
    word t56 = xor2(p19, t52);
    word t57 = xor2(p17, t52);
    word t58 = xor2(t47, t55);
    word t59 = xor2(t56, t53);
    word y1 = xnor2(p13, t56);
    word y0 = xnor2(t47, t59);
    word t60 = xor2(p26, t59);
    word t61 = xnor2(y0, t57);
    word t62 = xor2(p28, t61);
    word y5 = xnor2(p30, t61);
    word y4 = xor2(t51, t62);
    word y2 = xor2(t60, t62);
    word t63 = xor2(y4, t54);
    word y7 = xor2(t50, t63);
    word y3 = xor2(p22, t63);
    word y6 = xnor2(y7, t58);

    s[0] = y0, s[1] = y1, s[2] = y2, s[3] = y3, s[4] = y4, s[5] = y5, s[6] = y6, s[7] = y7;
    return random;
}

/* The inverse of the affine map that ends the S-box. */
static void undo_affine(word s[8])
{
    word y[8];
    UNROLL
    for (unsigned i = 0; i < 8; i++)
        y[i] = xor2(xor2(s[(i + 2) % 8], s[(i + 5) % 8]), s[(i + 7) % 8]);
    UNROLL
    for (unsigned i = 0; i < 8; i++)
        s[i] = 0x05 >> i & 1 ? invert(y[i]) : y[i];
}

/* The S-box is an inversion, then an affine map. So undoing that map on both sides inverts it. */
static const uint32_t *inverse_sub_bytes(word s[8], const uint32_t *random)
{
    undo_affine(s);
    random = sub_bytes(s, random);
    undo_affine(s);
    return random;
}

#endif
