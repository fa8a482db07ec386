#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

namespace pedra {

// Runs task(0) .. task(count - 1) on the pool and the calling thread. If tasks throw, the exception
// of the lowest one is rethrown, so that an error does not depend on the thread count. While the
// pool is busy, as it is for a nested call, the tasks run on the calling thread.
void run_tasks(int64_t count, const std::function<void(int64_t)>& task);

// Calls body(begin, end) on runs of `grain` items. One run needs no other thread.
template <class Body>
void parallel_for(int64_t count, int64_t grain, Body body) {
  grain = std::max<int64_t>(grain, 1);
  if (count <= 0) return;
  if (count <= grain) return body(int64_t{0}, count);
  run_tasks((count + grain - 1) / grain,
            [&](int64_t run) { body(run * grain, std::min(count, (run + 1) * grain)); });
}

// Calls body(begin, end) on runs of ragged groups that hold about `grain` rows together.
template <class Body>
void parallel_groups(const int64_t* offsets, int64_t groups, int64_t grain, Body body) {
  const int64_t rows = offsets[groups];
  auto group_at = [&](int64_t row) -> int64_t {
    return row > rows ? groups : std::lower_bound(offsets, offsets + groups, row) - offsets;
  };
  parallel_for(rows + 1, grain, [&](int64_t begin, int64_t end) {
    const int64_t first = group_at(begin), last = group_at(end);
    if (first < last) body(first, last);
  });
}

}  // namespace pedra
