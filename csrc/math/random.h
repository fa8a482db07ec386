#pragma once

#include "common.h"

namespace pedra {

// Word `counter` of the SplitMix64 stream. It has no state, so any thread or device can draw any
// word and get the same one.
PEDRA_MATH unsigned long long random_word(unsigned long long seed, unsigned long long counter) {
  unsigned long long word = seed + (counter + 1) * 0x9E3779B97F4A7C15ull;
  word = (word ^ (word >> 30)) * 0xBF58476D1CE4E5B9ull;
  word = (word ^ (word >> 27)) * 0x94D049BB133111EBull;
  return word ^ (word >> 31);
}

// A draw from 0 .. bound - 1, for a bound up to 2^32.
PEDRA_MATH long long random_below(unsigned long long seed, unsigned long long counter,
                                  long long bound) {
  return static_cast<long long>((random_word(seed, counter) >> 32) * bound >> 32);
}

}  // namespace pedra
