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

#if HAVE_X86_PATHS
/* We ask the processor ourselves. In a library that zig links, __builtin_cpu_supports finds
 * nothing, which would leave only the portable path. */
typedef struct {
    unsigned eax, ebx, ecx, edx;
} CpuidLeaf;

static inline CpuidLeaf read_cpuid(int leaf)
{
#ifdef _MSC_VER
    int words[4];
    __cpuidex(words, leaf, 0);
    return (CpuidLeaf){words[0], words[1], words[2], words[3]};
#else
    CpuidLeaf r;
    __asm__("cpuid" : "=a"(r.eax), "=b"(r.ebx), "=c"(r.ecx), "=d"(r.edx) : "a"(leaf), "c"(0));
    return r;
#endif
}

/* XCR0 tells which registers the operating system saves. Only with OSXSAVE may it be read. */
static inline unsigned read_xcr0(void)
{
#ifdef _MSC_VER
    return (unsigned)_xgetbv(0);
#else
    unsigned low;
    __asm__ volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
    return low;
#endif
}

static inline int has_all(unsigned word, unsigned bits)
{
    return (word & bits) == bits;
}

static inline int detect_x86_path(void)
{
    const unsigned fma = 1u << 12, osxsave = 1u << 27, avx = 1u << 28;           /* leaf 1, ECX */
    const unsigned avx2 = 1u << 5;                                               /* leaf 7, EBX */
    const unsigned avx512f = 1u << 16, avx512bw = 1u << 30, avx512vl = 1u << 31; /* the same */
    const unsigned avx512vpopcntdq = 1u << 14;                                   /* leaf 7, ECX */
    const unsigned avx_registers = 0x06, avx512_registers = 0xe0;                /* XCR0 */

    unsigned last_leaf = read_cpuid(0).eax;
    if (last_leaf < 7 || !has_all(read_cpuid(1).ecx, fma | osxsave | avx))
        return PATH_PORTABLE;
    unsigned saved = read_xcr0();
    CpuidLeaf extended = read_cpuid(7);
    if (!has_all(saved, avx_registers) || !has_all(extended.ebx, avx2))
        return PATH_PORTABLE;
    if (!has_all(saved, avx512_registers) ||
        !has_all(extended.ebx, avx512f | avx512bw | avx512vl) ||
        !has_all(extended.ecx, avx512vpopcntdq))
        return PATH_AVX2;
    return PATH_AVX512;
}
#endif

/* The best vector path that the processor and the operating system support. */
static inline int best_path(void)
{
#if HAVE_X86_PATHS
    static int path = -1; /* kept, because CPUID takes microseconds in a virtual machine */
    if (path < 0)
        path = detect_x86_path();
    return path;
#else
    return HAVE_NEON_PATH ? PATH_NEON : PATH_PORTABLE; /* every arm64 processor has NEON */
#endif
}

#endif
