#include <algorithm>
#include <numeric>
#include <vector>

#include "detections.hpp"
#include "threads.hpp"

namespace pedra {
namespace {

constexpr int64_t kRowsPerTask = 4096;
// In NMS, a much smaller box inside another is more likely someone further away than a duplicate.
constexpr double kMinHeightRatio = 0.5;

bool duplicates(const Box& a, const Box& b, double max_iou, double max_containment) {
  const double shared = shared_area(a, b), a_area = box_area(a), b_area = box_area(b);
  const bool alike = std::min(a.height, b.height) > kMinHeightRatio * std::max(a.height, b.height);
  return shared > max_iou * (a_area + b_area - shared) ||
         (alike && shared > max_containment * std::min(a_area, b_area));
}

}  // namespace
}  // namespace pedra

pedra_status pedra_suppress_duplicates(const pedra_detections* detections, double max_iou,
                                       double max_containment, uint8_t* keep) {
  using namespace pedra;
  return guarded([&] {
    require_detections(detections);
    const pedra_detections& all = *detections;
    require_arrays(all.rows, {keep});
    parallel_groups(all.offsets, all.frames, kRowsPerTask, [&](int64_t begin, int64_t end) {
      std::vector<int64_t> best_first, kept;
      for (int64_t frame = begin; frame < end; ++frame) {
        best_first.resize(all.offsets[frame + 1] - all.offsets[frame]);
        std::iota(best_first.begin(), best_first.end(), all.offsets[frame]);
        std::stable_sort(best_first.begin(), best_first.end(),
                         [&](int64_t a, int64_t b) { return all.score[a] > all.score[b]; });
        kept.clear();
        for (int64_t row : best_first) {
          keep[row] = std::none_of(kept.begin(), kept.end(), [&](int64_t better) {
            return all.label[better] == all.label[row] &&
                   duplicates(box_at(all, better), box_at(all, row), max_iou, max_containment);
          });
          if (keep[row]) kept.push_back(row);
        }
      }
    });
  });
}
