// Resizes RGB images to a network's input, as OpenCV does on the host: by area when they shrink,
// and bilinearly when they grow.
#include "device.h"

namespace pedra {

// Rows of packed pixels, which may be part of a larger image.
struct Image {
  const unsigned char* pixels;
  Index pitch, width, height;
};

// The source pixels [first, end) that make one target pixel, along one axis.
class Taps {
 public:
  int first, end;

  // Lengths are counted in whole units: a source pixel has 2 * target, a target pixel 2 * source.
  PEDRA_DEVICE Taps(int pixel, int source, int target, bool by_area) : unit_(2 * target) {
    if (by_area) {
      low_ = 2 * pixel * source, high_ = low_ + 2 * source;
    } else {
      // Bilinear weights are the overlaps with a window that is one source pixel wide.
      low_ = lesser(greater((2 * pixel + 1) * source - target, 0), (source - 1) * unit_);
      high_ = low_ + unit_;
    }
    first = low_ / unit_, end = (high_ + unit_ - 1) / unit_;
    inverse_ = 1.0f / float(high_ - low_);
  }

  PEDRA_DEVICE float weight(int tap) const {
    return float(lesser(high_, (tap + 1) * unit_) - greater(low_, tap * unit_)) * inverse_;
  }

 private:
  int unit_, low_, high_;
  float inverse_;
};

}  // namespace pedra

using namespace pedra;

// Each image gets width x height pixels at the top left of its canvas, and padding elsewhere.
PEDRA_KERNEL resize_and_pad(const Image* images, Index count, Index width, Index height,
                            Index canvas_width, Index canvas_height, Index padding,
                            unsigned char* __restrict__ canvases) {
  for (Index line = blockIdx.x; line < count * canvas_height; line += gridDim.x) {
    const Image image = images[line / canvas_height];
    const bool by_area = height < image.height;
    const int y = int(line % canvas_height);
    const Taps down(y, int(image.height), int(height), by_area);
    for (int x = threadIdx.x; x < canvas_width; x += kThreads) {
      const bool inside = x < width && y < height;
      float colour[3] = {};
      if (inside) {
        const Taps across(x, int(image.width), int(width), by_area);
        for (int row = down.first; row < down.end; ++row) {
          for (int column = across.first; column < across.end; ++column) {
            const unsigned char* pixel = image.pixels + row * image.pitch + 3 * column;
            const float weight = down.weight(row) * across.weight(column);
#pragma unroll
            for (int channel = 0; channel < 3; ++channel)
              colour[channel] += weight * pixel[channel];
          }
        }
      }
#pragma unroll
      for (int channel = 0; channel < 3; ++channel) {
        const int level = inside ? lesser(int(colour[channel] + 0.5f), 255) : int(padding);
        canvases[3 * (line * canvas_width + x) + channel] = static_cast<unsigned char>(level);
      }
    }
  }
}
