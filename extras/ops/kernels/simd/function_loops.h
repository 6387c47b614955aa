/* exp, erf, tanh and sigmoid over vectors of any width, in the compilers' vector extension. For
 * each instruction set simd_math.c defines MATH (which makes names its own), MATH_LANES,
 * MATH_TARGET, MATH_FMA, MATH_LOAD_FIRST and MATH_STORE_FIRST, and includes this file. The
 * polynomials are Chebyshev interpolants of the functions that their comments name, highest power
 * first. */

typedef float MATH(floats) __attribute__((vector_size(4 * MATH_LANES)));
typedef int32_t MATH(bits) __attribute__((vector_size(4 * MATH_LANES)));
static const MATH(floats) MATH(zeros) = {0};

#define FLOATS MATH(floats)
#define BITS MATH(bits)
#define MATH_INLINE static inline __attribute__((always_inline)) MATH_TARGET FLOATS
#define ALL(value) ((value)-MATH(zeros))
#define CHOOSE(mask, yes, no)                                                                      \
  ((FLOATS)(((BITS)(mask) & (BITS)(yes)) | (~(BITS)(mask) & (BITS)(no))))
#define AT_MOST(bound, x) CHOOSE((x) > ALL(bound), ALL(bound), x) /* NaN passes through */
#define MAGNITUDE(x) ((FLOATS)((BITS)(x)&INT32_MAX))
#define SIGNED_AS(x, size) ((FLOATS)(((BITS)(x)&INT32_MIN) | (BITS)(size)))
#define POLYNOMIAL(x, terms) MATH(polynomial)(x, terms, sizeof terms / sizeof *terms)

MATH_INLINE MATH(polynomial)(FLOATS x, const float *terms, size_t count) {
  FLOATS sum = ALL(terms[0]);
#pragma GCC unroll 8
  for (size_t i = 1; i < count; i++) sum = MATH_FMA(sum, x, ALL(terms[i]));
  return sum;
}

/* exp(x) = 2^n exp(r), with r = x - n ln 2 */
MATH_INLINE MATH(exp)(FLOATS x) {
  /* (exp(r) - 1 - r) / r^2 for |r| <= ln 2 / 2 */
  static const float terms[] = {0.00139261818f, 0.00836317763f, 0.0416665546f, 0.16666577f, 0.5f};
  const FLOATS rounder = ALL(12582912.0f); /* a sum with 1.5 * 2^23 ends in the nearest integer */
  /* Masked scores are common, and a product that underflows is slow: those lanes go around it. */
  BITS stays = ~(BITS)(x < ALL(-104.0f));
  x = (FLOATS)(stays & (BITS)AT_MOST(89.0f, x));
  FLOATS sum = MATH_FMA(x, ALL(1.44269504f), rounder), whole = sum - rounder;
  FLOATS r = MATH_FMA(whole, ALL(-0.693147182f), x);
  r = MATH_FMA(whole, ALL(1.90465430e-9f), r); /* by which that float exceeds ln 2 */
  /* 2^n itself may not be a normal float, so it comes as two factors. These are their exponents. */
  BITS both = (((BITS)sum & 0x1ff) + 2 * 127) & 0x1ff, first = both >> 1;
  FLOATS y = (MATH_FMA(POLYNOMIAL(r, terms), r * r, r) + 1.0f) * (FLOATS)(first << 23);
  return (FLOATS)(stays & (BITS)(y * (FLOATS)(((both - first) & 0xff) << 23)));
}

MATH_INLINE MATH(erf)(FLOATS x) {
  /* erf(x) / x - 1 by x^2, up to 1; and log(1 - erf(x)) by x - 1, up to x = 4 */
  static const float inner[] = {7.87587504e-05f, -0.000801686428f, 0.00518908742f, -0.026854212f,
                                0.112835947f,    -0.376126267f,    0.128379166f};
  static const float outer[] = {-1.32723618e-05f, 0.00022403049f, -0.00180944884f, 0.00973253801f,
                                -0.0413113347f,   -0.843204155f,  -2.63895347f,    -1.84960584f};
  FLOATS size = AT_MOST(4.0f, MAGNITUDE(x));
  FLOATS below = MATH_FMA(POLYNOMIAL(size * size, inner), size, size);
  FLOATS above = 1.0f - MATH(exp)(POLYNOMIAL(size - 1.0f, outer));
  return SIGNED_AS(x, CHOOSE(size < ALL(1.0f), below, above));
}

MATH_INLINE MATH(tanh)(FLOATS x) {
  /* (tanh(x) / x - 1) / x^2 by x^2, up to x = 0.625 */
  static const float terms[] = {-0.00609671416f, 0.020997179f, -0.0538509096f, 0.133327697f,
                                -0.333333289f};
  FLOATS size = AT_MOST(10.0f, MAGNITUDE(x)), square = size * size;
  FLOATS below = MATH_FMA(POLYNOMIAL(square, terms) * square, size, size);
  FLOATS above = 1.0f - 2.0f / (MATH(exp)(size + size) + 1.0f);
  return SIGNED_AS(x, CHOOSE(size < ALL(0.625f), below, above));
}

MATH_INLINE MATH(sigmoid)(FLOATS x) {
  FLOATS decay = MATH(exp)((FLOATS)((BITS)x | INT32_MIN));
  return CHOOSE(x < ALL(0.0f), decay, ALL(1.0f)) / (decay + 1.0f);
}

/* The last few go through the same arithmetic, so a result does not depend on its place. */
#define OVER_ARRAY(name)                                                                           \
  MATH_TARGET static void MATH(name##_floats)(float *to, const float *from, size_t count) {        \
    FLOATS x;                                                                                      \
    for (; count >= MATH_LANES; count -= MATH_LANES, to += MATH_LANES, from += MATH_LANES) {       \
      memcpy(&x, from, sizeof x);                                                                  \
      x = MATH(name)(x);                                                                           \
      memcpy(to, &x, sizeof x);                                                                    \
    }                                                                                              \
    if (count) MATH_STORE_FIRST(to, MATH(name)(MATH_LOAD_FIRST(from, count)), count);              \
  }
OVER_ARRAY(exp)
OVER_ARRAY(erf)
OVER_ARRAY(tanh)
OVER_ARRAY(sigmoid)

#undef FLOATS
#undef BITS
#undef ALL
#undef CHOOSE
#undef MAGNITUDE
#undef POLYNOMIAL
#undef MATH
#undef MATH_LANES
#undef MATH_TARGET
#undef MATH_FMA
#undef MATH_LOAD_FIRST
#undef MATH_STORE_FIRST
