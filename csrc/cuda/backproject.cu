// Points are gathered in shared memory, so that they leave in whole, aligned 16-byte stores.
#include "../math/camera.h"
#include "device.h"

namespace pedra {

constexpr int kPoints = PEDRA_ITEMS;  // for each thread
constexpr int kTile = kThreads * kPoints;
constexpr int kPacket = 16 / sizeof(Real);

struct alignas(16) Packet {
  Real values[kPacket];
};

// Writes `count` points, at most a tile. `locate(item, world)` is called in turn for each of the
// thread's points, item * kThreads + threadIdx.x, even for those past the end.
template <class Locate>
PEDRA_DEVICE void write_points(Real* points, int count, Locate locate) {
  __shared__ Packet packets[3 * kTile / kPacket + 1];
  // The staged values get the alignment that they will have in `points`.
  const int shift = int(reinterpret_cast<Word>(points) / sizeof(Real) % kPacket);
  Real* staged = reinterpret_cast<Real*>(packets) + shift;
#pragma unroll
  for (int item = 0; item < kPoints; ++item)
    locate(item, staged + 3 * (item * kThreads + threadIdx.x));
  __syncthreads();

  const int values = 3 * count, head = lesser((kPacket - shift) % kPacket, values);
  const int whole = (values - head) / kPacket, tail = head + whole * kPacket;
  Packet* target = reinterpret_cast<Packet*>(points + head) + threadIdx.x;
  const Packet* source = packets + (shift > 0) + threadIdx.x;
#pragma unroll
  for (int packet = 0; packet < 3 * kTile / kPacket; packet += kThreads) {
    if (packet + int(threadIdx.x) < whole) target[packet] = source[packet];
  }
  const int odd = threadIdx.x;
  if (odd < head) points[odd] = staged[odd];
  if (tail + odd < values) points[tail + odd] = staged[tail + odd];
  __syncthreads();
}

}  // namespace pedra

using namespace pedra;

// Frames have under 2^31 pixels, since 64-bit division is slow.
PEDRA_KERNEL backproject(const Real* __restrict__ depth, Index frames, Index height, Index width,
                         const Rays<Real>* __restrict__ rays, Real* __restrict__ points) {
  const unsigned across = unsigned(width), pixels = unsigned(height) * across;
  const unsigned tiles = (pixels + kTile - 1) / kTile;
  const unsigned rows_on = kThreads / across, columns_on = kThreads % across;
  for (unsigned work = blockIdx.x; work < frames * tiles; work += gridDim.x) {
    const unsigned frame = work / tiles, begin = (work - frame * tiles) * kTile;
    const Index first = Index(frame) * pixels + begin;
    const int count = int(lesser<unsigned>(kTile, pixels - begin));
    // All loads are under way before the first is needed.
    const Real* thread_depth = depth + first + threadIdx.x;
    Real depths[kPoints];
#pragma unroll
    for (int item = 0; item < kPoints; ++item) {
      depths[item] = item * kThreads + int(threadIdx.x) < count ? thread_depth[item * kThreads] : 0;
    }
    const Rays<Real> camera = rays[frame];
    unsigned row = (begin + threadIdx.x) / across, column = begin + threadIdx.x - row * across;
    write_points(points + 3 * first, count, [&](int item, Real* world) {
      backproject_pixel(camera, Real(column), Real(row), depths[item], world);
      row += rows_on, column += columns_on;
      if (column >= across) column -= across, ++row;
    });
  }
}

// A frame that does not exist gives NaN.
PEDRA_KERNEL backproject_points(const Real* __restrict__ uv, const Real* __restrict__ depth,
                                const Index* __restrict__ frame, Index rows,
                                const Rays<Real>* __restrict__ rays, Index frames, int* fault,
                                Real* __restrict__ points) {
  bool is_valid = true;
  for (Index first = Index(blockIdx.x) * kTile; first < rows; first += Index(gridDim.x) * kTile) {
    const int count = int(lesser<Index>(kTile, rows - first));
    write_points(points + 3 * first, count, [&](int item, Real* world) {
      const Index row = lesser(first + item * kThreads + threadIdx.x, rows - 1),
                  camera = frame[row];
      const Real u = uv[2 * row], v = uv[2 * row + 1];
      const bool known = camera >= 0 && camera < frames;
      is_valid &= known && is_finite(u) && is_finite(v);
      if (known) {
        backproject_pixel(rays[camera], u, v, depth[row], world);
      } else {
        world[0] = world[1] = world[2] = Real(not_a_number());
      }
    });
  }
  if (!is_valid) report(fault);
}
