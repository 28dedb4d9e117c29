/*
 * The round loops of sliced GIFT. The file that includes this defines ROUNDS, LAYOUTS, pack(),
 * unpack(), perm_bits() and add_round_key().
 */

void block_encrypt(uint8_t *output, const uint8_t *input, const uint32_t *random)
{
    word s[4];
    pack(s, input, random);
    for (unsigned first = 0; first < ROUNDS; first += LAYOUTS) {
        UNROLL
        for (unsigned layout = 0; layout < LAYOUTS; layout++) {
            MARK_GIFT_ROUND(s);
            sub_cells(s);
            perm_bits(s, layout, 0);
            add_round_key(s, first + layout);
        }
    }
    MARK_GIFT_ROUND(s);
    unpack(output, s);
}

void block_decrypt(uint8_t *output, const uint8_t *input, const uint32_t *random)
{
    word s[4];
    pack(s, input, random);
    for (unsigned end = ROUNDS; end > 0; end -= LAYOUTS) {
        UNROLL
        for (unsigned back = 1; back <= LAYOUTS; back++) {
            MARK_GIFT_ROUND(s);
            add_round_key(s, end - back);
            perm_bits(s, LAYOUTS - back, 1);
            inverse_sub_cells(s);
        }
    }
    MARK_GIFT_ROUND(s);
    unpack(output, s);
}
