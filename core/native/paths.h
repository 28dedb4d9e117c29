/*
 * The choice of vector path at run time, which the C extensions share. A path is one build of their
 * inner loops: in plain C, for AVX2, for AVX-512 or for NEON.
 */
#ifndef MASKLAB_PATHS_H
#define MASKLAB_PATHS_H

/* A processor that has one path has all those before it. */
enum { PATH_PORTABLE, PATH_AVX2, PATH_AVX512, PATH_NEON = PATH_PORTABLE + 1 };

#if defined(__x86_64__) || (defined(_M_X64) && !defined(_M_ARM64EC))
#define HAVE_X86_PATHS 1
#else
#define HAVE_X86_PATHS 0
#endif

#if defined(__aarch64__) || defined(_M_ARM64)
#define HAVE_NEON_PATH 1
#else
#define HAVE_NEON_PATH 0
#endif

/* Only functions that carry these attributes use the instructions, so one build runs anywhere. */
#ifdef _MSC_VER
#include <intrin.h>
#define TARGET_AVX2
#define TARGET_AVX512
#define ALWAYS_INLINE static __forceinline
#else
#define TARGET_AVX2 __attribute__((target("avx2,fma")))
#define TARGET_AVX512 __attribute__((target("avx2,fma,avx512f,avx512bw,avx512vl,avx512vpopcntdq")))
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#endif

/* The best vector path that the processor and the operating system support. */
static inline int best_path(void)
{
#if HAVE_X86_PATHS && defined(_MSC_VER)
    int basic[4], extended[4];
    __cpuid(basic, 1);
    __cpuidex(extended, 7, 0);
    /* Bit 12 is FMA. Bit 27 is OSXSAVE: XCR0 then tells which registers the system saves. 0x06 is
     * XMM and YMM, and 0xe0 those of AVX-512. In leaf 7, EBX has AVX2 in bit 5 and AVX-512 F, BW
     * and VL in bits 16, 30 and 31. ECX has VPOPCNTDQ in bit 14. */
    unsigned long long saved = basic[2] >> 27 & 1 ? _xgetbv(0) : 0;
    if ((saved & 0x06) != 0x06 || !(extended[1] >> 5 & 1) || !(basic[2] >> 12 & 1))
        return PATH_PORTABLE;
    int wide = (saved & 0xe0) == 0xe0 && ((unsigned)extended[1] & 0xc0010000) == 0xc0010000;
    return wide && extended[2] >> 14 & 1 ? PATH_AVX512 : PATH_AVX2;
#elif HAVE_X86_PATHS
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        return PATH_PORTABLE;
    int wide = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
    return wide && __builtin_cpu_supports("avx512vpopcntdq") ? PATH_AVX512 : PATH_AVX2;
#else
    return HAVE_NEON_PATH ? PATH_NEON : PATH_PORTABLE; /* every arm64 processor has NEON */
#endif
}

#endif
