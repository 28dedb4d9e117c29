#include "sums.h"

#if HAVE_X86_PATHS
#define TARGET TARGET_AVX2
#define KERNELS avx2_sums
#include "sums_common.h"
#endif
