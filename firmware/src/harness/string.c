/*
 * The functions of <string.h> that compilers emit calls to, as plain byte loops. They are weak, so
 * users may bring their own.
 */
#include <string.h>

#define WEAK __attribute__((weak, used))

/* Hiding the index stops the compiler from turning a loop back into a call to its own function. */
#define HIDE(index) __asm__("" : "+r"(index))

WEAK void *memcpy(void *to, const void *from, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        HIDE(i);
        ((char *)to)[i] = ((const char *)from)[i];
    }
    return to;
}

WEAK void *memmove(void *to, const void *from, size_t count)
{
    if ((size_t)to <= (size_t)from)
        return memcpy(to, from, count);
    while (count--) {
        HIDE(count);
        ((char *)to)[count] = ((const char *)from)[count];
    }
    return to;
}

WEAK void *memset(void *to, int value, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        HIDE(i);
        ((char *)to)[i] = (char)value;
    }
    return to;
}

/* Like any C library's, this stops at the first difference. */
WEAK int memcmp(const void *a, const void *b, size_t count)
{
    const unsigned char *left = a, *right = b;
    for (size_t i = 0; i < count; i++)
        if (left[i] != right[i])
            return left[i] - right[i];
    return 0;
}

WEAK size_t strlen(const char *text)
{
    size_t length = 0;
    for (; text[length]; length++)
        HIDE(length);
    return length;
}

#ifdef __arm__
/* The Arm run-time ABI's names for the same, each in three alignments. */
#define AEABI(alignment)                                                                           \
    WEAK void __aeabi_memcpy##alignment(void *to, const void *from, size_t count)                  \
    {                                                                                              \
        memcpy(to, from, count);                                                                   \
    }                                                                                              \
    WEAK void __aeabi_memmove##alignment(void *to, const void *from, size_t count)                 \
    {                                                                                              \
        memmove(to, from, count);                                                                  \
    }                                                                                              \
    WEAK void __aeabi_memset##alignment(void *to, size_t count, int value)                         \
    {                                                                                              \
        memset(to, value, count);                                                                  \
    }                                                                                              \
    WEAK void __aeabi_memclr##alignment(void *to, size_t count)                                    \
    {                                                                                              \
        memset(to, 0, count);                                                                      \
    }

AEABI()
AEABI(4)
AEABI(8)
#endif
