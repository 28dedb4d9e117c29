/* The part of <string.h> that masklab's own firmware uses, so that it needs no C library. */
#ifndef MASKLAB_STRING_H
#define MASKLAB_STRING_H

#include <stddef.h>

void *memcpy(void *to, const void *from, size_t count);
void *memmove(void *to, const void *from, size_t count);
void *memset(void *to, int value, size_t count);
int memcmp(const void *a, const void *b, size_t count);
size_t strlen(const char *text);

#endif
