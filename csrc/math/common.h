// The headers in this folder hold per-element arithmetic. They include nothing from outside the
// folder, so that a device compiler can read them too.
#pragma once

// Internal linkage keeps the linker from swapping one instruction set's copy for another's.
#ifdef __CUDACC__
#define PEDRA_MATH static __host__ __device__ inline
#else
#define PEDRA_MATH static inline
#endif

namespace pedra {

// Durations are compared with this slack, in seconds, since frame / fps is rounded.
constexpr double kTimeSlack = 1e-6;

// V is a scalar or a SIMD vector, here and in the other headers.
template <class V>
PEDRA_MATH V squared_norm(V x, V y) {
  return x * x + y * y;
}

}  // namespace pedra
