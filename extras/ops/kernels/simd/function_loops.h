/* exp, erf, tanh and sigmoid over vectors of any width, in the compilers' vector extension.
 *
 * functions.c includes this file once for each instruction set, having defined:
 *     MATH(name)                        a name that is unique to the instruction set
 *     MATH_LANES                        the number of floats in a vector
 *     MATH_TARGET                       the attribute that enables the instructions
 *     MATH_FMA(a, b, c)                 a * b + c, rounded once
 *     MATH_LOAD_FIRST(from, count)      a load of fewer floats than fill a vector
 *     MATH_STORE_FIRST(to, x, count)    a store of as many
 *
 * Each polynomial is a Chebyshev interpolant of the function that its comment names. Its terms
 * stand with the highest power first. */

typedef float MATH(floats) __attribute__((vector_size(sizeof(float) * MATH_LANES)));
typedef int32_t MATH(bits) __attribute__((vector_size(sizeof(float) * MATH_LANES)));
static const MATH(floats) MATH(zeros) = {0};

#define FLOATS MATH(floats)
#define BITS MATH(bits)
#define MATH_INLINE static inline __attribute__((always_inline)) MATH_TARGET FLOATS
/* Subtracting a vector of zeros broadcasts a number to all lanes. */
#define ALL(value) ((value)-MATH(zeros))
#define CHOOSE(mask, yes, no)                                                                      \
  ((FLOATS)(((BITS)(mask) & (BITS)(yes)) | (~(BITS)(mask) & (BITS)(no))))
#define AT_MOST(bound, x) CHOOSE((x) > ALL(bound), ALL(bound), x) /* NaN passes through. */
#define MAGNITUDE(x) ((FLOATS)((BITS)(x)&INT32_MAX))
#define SIGNED_AS(x, magnitude) ((FLOATS)(((BITS)(x)&INT32_MIN) | (BITS)(magnitude)))
#define POLYNOMIAL(x, terms) MATH(polynomial)(x, terms, sizeof terms / sizeof *terms)

MATH_INLINE MATH(polynomial)(FLOATS x, const float *terms, size_t count) {
  FLOATS sum = ALL(terms[0]);
#pragma GCC unroll 8
  for (size_t i = 1; i < count; i++) sum = MATH_FMA(sum, x, ALL(terms[i]));
  return sum;
}

/* Returns y 2^n, where the low nine bits of `n` hold it in two's complement. As 2^n itself may not
 * be a normal float, it is applied as two factors. */
MATH_INLINE MATH(times_power_of_two)(FLOATS y, BITS n) {
  const int32_t exponent_bias = 127;
  const int32_t mantissa_bits = 23;
  const int32_t nine_bits = 0x1ff;
  const int32_t eight_bits = 0xff;
  BITS both_exponents = ((n & nine_bits) + 2 * exponent_bias) & nine_bits;
  BITS first_exponent = both_exponents >> 1;
  BITS second_exponent = (both_exponents - first_exponent) & eight_bits;
  return y * (FLOATS)(first_exponent << mantissa_bits) * (FLOATS)(second_exponent << mantissa_bits);
}

/* exp(x) = 2^n exp(r), where r = x - n ln 2. */
MATH_INLINE MATH(exp)(FLOATS x) {
  /* This is (exp(r) - 1 - r) / r^2 for |r| <= ln 2 / 2. */
  static const float terms[] = {0.00139261818f, 0.00836317763f, 0.0416665546f, 0.16666577f, 0.5f};
  const float log2_of_e = 1.44269504f;
  const float ln_2 = 0.693147182f;
  const float ln_2_excess = 1.90465430e-9f; /* The float above is too large by this much. */
  const float underflows_below = -104.0f;
  const float overflows_at = 89.0f;
  /* A sum with 1.5 * 2^23 has the nearest integer in its low bits. */
  const FLOATS rounder = ALL(12582912.0f);

  /* Masked attention scores are common, and a product that underflows is slow. So such lanes
   * compute exp(0), and are cleared at the end. */
  BITS is_nonzero = ~(BITS)(x < ALL(underflows_below));
  x = (FLOATS)(is_nonzero & (BITS)AT_MOST(overflows_at, x));
  FLOATS sum = MATH_FMA(x, ALL(log2_of_e), rounder);
  FLOATS n = sum - rounder;
  FLOATS r = MATH_FMA(n, ALL(-ln_2), x);
  r = MATH_FMA(n, ALL(ln_2_excess), r);
  FLOATS exp_of_r = MATH_FMA(POLYNOMIAL(r, terms), r * r, r) + 1.0f;
  FLOATS y = MATH(times_power_of_two)(exp_of_r, (BITS)sum);
  return (FLOATS)(is_nonzero & (BITS)y);
}

MATH_INLINE MATH(erf)(FLOATS x) {
  /* This is erf(x) / x - 1 as a function of x^2, up to x = 1. */
  static const float inner[] = {7.87587504e-05f, -0.000801686428f, 0.00518908742f, -0.026854212f,
                                0.112835947f,    -0.376126267f,    0.128379166f};
  /* This is log(1 - erf(x)) as a function of x - 1, up to where erf rounds to 1. */
  static const float outer[] = {-1.32723618e-05f, 0.00022403049f, -0.00180944884f, 0.00973253801f,
                                -0.0413113347f,   -0.843204155f,  -2.63895347f,    -1.84960584f};
  const float saturates_at = 4.0f;
  FLOATS magnitude = AT_MOST(saturates_at, MAGNITUDE(x));
  FLOATS below = MATH_FMA(POLYNOMIAL(magnitude * magnitude, inner), magnitude, magnitude);
  FLOATS above = 1.0f - MATH(exp)(POLYNOMIAL(magnitude - 1.0f, outer));
  return SIGNED_AS(x, CHOOSE(magnitude < ALL(1.0f), below, above));
}

MATH_INLINE MATH(tanh)(FLOATS x) {
  /* This is (tanh(x) / x - 1) / x^2 as a function of x^2, up to `polynomial_limit`. */
  static const float terms[] = {-0.00609671416f, 0.020997179f, -0.0538509096f, 0.133327697f,
                                -0.333333289f};
  const float polynomial_limit = 0.625f;
  const float saturates_at = 10.0f;
  FLOATS magnitude = AT_MOST(saturates_at, MAGNITUDE(x));
  FLOATS square = magnitude * magnitude;
  FLOATS below = MATH_FMA(POLYNOMIAL(square, terms) * square, magnitude, magnitude);
  FLOATS above = 1.0f - 2.0f / (MATH(exp)(magnitude + magnitude) + 1.0f);
  return SIGNED_AS(x, CHOOSE(magnitude < ALL(polynomial_limit), below, above));
}

/* Setting the sign bit gives -|x|, whose exp cannot overflow. */
MATH_INLINE MATH(sigmoid)(FLOATS x) {
  FLOATS decay = MATH(exp)((FLOATS)((BITS)x | INT32_MIN));
  return CHOOSE(x < ALL(0.0f), decay, ALL(1.0f)) / (decay + 1.0f);
}

/* The last few elements go through the same arithmetic, so no result depends on its position. */
#define OVER_ARRAY(name)                                                                           \
  MATH_TARGET static void MATH(name##_floats)(float *to, const float *from, size_t count) {        \
    for (; count >= MATH_LANES; count -= MATH_LANES) {                                             \
      FLOATS x;                                                                                    \
      memcpy(&x, from, sizeof x);                                                                  \
      x = MATH(name)(x);                                                                           \
      memcpy(to, &x, sizeof x);                                                                    \
      from += MATH_LANES;                                                                          \
      to += MATH_LANES;                                                                            \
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
