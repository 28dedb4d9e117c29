"""The body of a function with the branches, divisions and library calls that ordinary C has."""

EVERYDAY_C = """
    const uint32_t *in = (const uint32_t *)input;
    uint32_t *out = (uint32_t *)output, x = in[0], y = in[1];
    struct { unsigned a : 3; int b : 9; unsigned c : 20; } fields = {x, (int)y, x ^ y};
    volatile uint8_t table[19] = {0};
    uint64_t wide = (uint64_t)x * y + (uint64_t)((int64_t)(int32_t)in[2] * (int16_t)y);
    switch (x % 7) {
    case 0: x += y / (in[2] | 1); break;
    case 1: x -= (uint32_t)((int32_t)y % (int32_t)(in[2] >> 20 | 1)); break;
    case 2: x = __builtin_bswap32(y) ^ __builtin_clz(x | 1); break;
    case 3: x = (uint32_t)(wide >> (y & 63)); break;
    case 4: x = (int32_t)y > 127 ? 127 : (int32_t)y < -128 ? -128 : y; break;
    case 5: x = (uint32_t)(wide / (in[3] | 1)); break;
    default: x = (uint32_t)((int16_t)x * (int16_t)(y >> 16)) + __builtin_popcount(y);
    }
    for (unsigned i = 0; i < (y & 7); i++)
        table[input[i] % 19] += key[i];
    memcpy(output + 5, input + (x & 3), 7);
    fields.b += table[y % 19];
    out[0] = x + fields.a + (uint32_t)fields.b * fields.c;
    out[3] = (uint32_t)((float)(y & 0xffff) * 1.5f) + (x < y ? x : y);
"""
