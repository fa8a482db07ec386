#pragma once

#include "simd/loops.hpp"

namespace pedra {

const Loops& loops();

template <class T>
const TypedLoops<T>& loops_for() {
  if constexpr (sizeof(T) == sizeof(float)) {
    return loops().f32;
  } else {
    return loops().f64;
  }
}

}  // namespace pedra
