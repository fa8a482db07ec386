#pragma once

#include "../math/boxes.h"
#include "checks.hpp"

namespace pedra {

// Work within a frame is quadratic in its boxes.
constexpr int64_t kMaxBoxesPerFrame = 10000;

inline Box box_at(const pedra_detections& detections, int64_t row) {
  const double* box = detections.box + 4 * row;
  return {box[0], box[1], box[2], box[3]};
}

inline void require_detections(const pedra_detections* detections) {
  require_arrays(1, {detections});
  const auto& [box, score, label, rows, offsets, frames] = *detections;
  require_arrays(rows, {box, score, label});
  require_offsets("offsets", offsets, frames, rows);
  require_bounded("box", box, 0, rows, 4, 1e9);
  require_bounded("score", score, 0, rows, 1, kLargest<double>);
  for (int64_t row = 0; row < rows; ++row) {
    if (!(box[4 * row + 2] > 0 && box[4 * row + 3] > 0)) {
      throw_input_error("box: expected a positive width and height, but row %lld has none",
                        Printable(row));
    }
  }
  for (int64_t frame = 0; frame < frames; ++frame) {
    if (offsets[frame + 1] - offsets[frame] > kMaxBoxesPerFrame) {
      throw_input_error(
          "expected at most %lld boxes in a frame, got %lld; drop those with the lowest scores",
          Printable(kMaxBoxesPerFrame), Printable(offsets[frame + 1] - offsets[frame]));
    }
  }
}

}  // namespace pedra
