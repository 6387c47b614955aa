/* Which instruction sets are compiled in, and which of them the processor has. Not public. */
#ifndef ONNXC_KERNELS_SIMD_ISA_H
#define ONNXC_KERNELS_SIMD_ISA_H

#if defined __GNUC__ && defined __x86_64__ && !defined ONNX_NO_SIMD
#define ONNXI_HAS_AVX2
#elif defined __GNUC__ && defined __aarch64__ && defined __ARM_NEON && !defined ONNX_NO_SIMD
#define ONNXI_HAS_NEON
#endif

#if defined ONNXI_HAS_AVX2 && !defined ONNX_NO_AVX512
#define ONNXI_HAS_AVX512
#endif

#if defined ONNXI_HAS_AVX2 || defined ONNXI_HAS_NEON
#define ONNXI_HAS_SIMD 1
#else
#define ONNXI_HAS_SIMD 0
#endif

/* AddressSanitizer keeps a tile's sizes from being constants. Inlining and unrolling its loops
 * would then gain nothing, and take the compiler minutes. */
#if defined __SANITIZE_ADDRESS__
#define ONNXI_SANITIZED
#elif defined __has_feature
#if __has_feature(address_sanitizer)
#define ONNXI_SANITIZED
#endif
#endif
#ifdef ONNXI_SANITIZED
#define ONNXI_INLINE_TILE inline
#define ONNXI_UNROLL_TILE
#else
#define ONNXI_INLINE_TILE inline __attribute__((always_inline))
#define ONNXI_UNROLL_TILE _Pragma("GCC unroll 8")
#endif

typedef enum { ONNXI_ISA_PORTABLE, ONNXI_ISA_NEON, ONNXI_ISA_AVX2, ONNXI_ISA_AVX512 } onnxi_isa;

/* The widest instruction set that is both compiled in and present. Every processor with AVX2 and
 * FMA also has F16C, which not all compilers can ask about. */
static inline onnxi_isa onnxi_widest_isa(void) {
#ifdef ONNXI_HAS_AVX512
  if (__builtin_cpu_supports("avx512dq")) return ONNXI_ISA_AVX512;
#endif
#ifdef ONNXI_HAS_AVX2
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return ONNXI_ISA_AVX2;
#endif
#ifdef ONNXI_HAS_NEON
  return ONNXI_ISA_NEON;
#else
  return ONNXI_ISA_PORTABLE;
#endif
}

#endif
