#pragma once

#include <cstdint>

namespace pedra {

// Frames above this size get all threads to themselves; smaller ones share out by frame.
constexpr int64_t kHugeFrame = 1 << 15;

// As pedra_nearest_neighbors, on offsets that are known to be sound. `index` may be null.
template <class T>
void nearest_neighbors(const T* xy, const int64_t* offsets, int64_t frames, int64_t k, bool check,
                       T* distance, int64_t* index);

}  // namespace pedra
