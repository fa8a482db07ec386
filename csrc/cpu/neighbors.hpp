#pragma once

#include <cstdint>

namespace pedra {

// A larger frame is split among all threads; smaller frames are distributed whole.
constexpr int64_t kHugeFrame = 1 << 15;

// As pedra_nearest_neighbors, on offsets that are already validated. `index` may be null.
template <class T>
void nearest_neighbors(const T* xy, const int64_t* offsets, int64_t frames, int64_t k, bool check,
                       T* distance, int64_t* index);

}  // namespace pedra
