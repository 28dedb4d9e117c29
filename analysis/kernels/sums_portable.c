#include "sums.h"

#define TARGET
#define KERNELS portable_sums
#include "sums_common.h"
