/* Outside masklab nothing is recorded, so of masklab.h only the optimisation barrier remains. */
#include <stdint.h>

#define MASKLAB_KEEP(variable) __asm__ volatile("" : "+r"(variable))
#define MASKLAB_MARK_TEXT(kind) ""
