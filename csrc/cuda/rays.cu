// Apart from backproject.cu, since the inversions need many more registers.
#include "../math/camera.h"
#include "device.h"

using namespace pedra;

PEDRA_KERNEL rays_of_frames(const Real* intrinsics, const Real* extrinsics, Index frames,
                            int* fault, Rays<Real>* rays) {
  for (Index frame = grid_thread(); frame < frames; frame += grid_threads()) {
    const Rays<Real> frame_rays =
        camera_rays(intrinsics + 9 * frame, extrinsics ? extrinsics + 12 * frame : extrinsics);
    if (!finite_rays(frame_rays)) report(fault);
    rays[frame] = frame_rays;
  }
}
