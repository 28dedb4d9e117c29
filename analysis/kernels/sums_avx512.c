#include "sums.h"

#if HAVE_X86_PATHS
#define TARGET TARGET_AVX512
#define KERNELS avx512_sums
#include "sums_common.h"
#endif
