/*
 * Small functions of the C library that cryptographic code calls, beside those of string.c. They
 * are weak, so users may bring their own, and the link drops any that nothing calls.
 */
#include <stddef.h>

#define WEAK __attribute__((weak))

WEAK _Noreturn void abort(void)
{
    __builtin_trap();
}

/* What assert() calls with musl's headers, and with newlib's. */
WEAK _Noreturn void __assert_fail(void)
{
    __builtin_trap();
}

WEAK _Noreturn void __assert_func(void)
{
    __builtin_trap();
}

WEAK int abs(int value)
{
    unsigned sign = 0u - ((unsigned)value >> 31);
    return (int)(((unsigned)value ^ sign) - sign);
}

WEAK void explicit_bzero(void *to, size_t count)
{
    for (size_t i = 0; i < count; i++)
        ((volatile char *)to)[i] = 0;
}

/* Like any C library's, these stop as soon as they can. */
WEAK int strncmp(const char *a, const char *b, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (a[i] != b[i] || !a[i])
            return (unsigned char)a[i] - (unsigned char)b[i];
    return 0;
}

WEAK int strcmp(const char *a, const char *b)
{
    return strncmp(a, b, (size_t)-1);
}

WEAK void *memchr(const void *bytes, int value, size_t count)
{
    for (const unsigned char *at = bytes; count--; at++)
        if (*at == (unsigned char)value)
            return (void *)at;
    return NULL;
}
