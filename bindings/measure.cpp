#include <tuple>
#include <vector>

#include "arrays.hpp"

void pedra::bindings::register_measure(py::module_& module) {
  // In the order of the core's enum.
  static_assert(PEDRA_MEASURES == 10);
  module.attr("measures") =
      py::make_tuple("velocity", "acceleration", "distance", "stationary", "collision",
                     "population", "flow", "nearest_neighbor", "dropped_tracks", "walking_speed");

  using Clip = std::tuple<Array, Array, Array, Array>;
  module.def(
      "measure_clips", [](const std::vector<Clip>& arrays, py::object settings, Array totals) {
        std::vector<pedra_clip> clips;
        for (const auto& [frame_time, frame, xy, offsets] : arrays) {
          const Offsets tracks(offsets);
          const int64_t frames = frame_time.size(), rows = frame.size();
          clips.push_back({input<double>(frame_time, frames), frames, input<int64_t>(frame, rows),
                           input<double>(xy, 2 * rows), rows, tracks.data, tracks.groups});
        }
        auto number = [&](const char* name) { return settings.attr(name).cast<double>(); };
        const pedra_measure_options options{number("tau"),
                                            number("max_gap"),
                                            number("min_duration"),
                                            number("stationary_radius"),
                                            number("collision_radius"),
                                            number("neighbor_radius"),
                                            number("flow_min_radius"),
                                            settings.attr("flow_neighbors").cast<int64_t>()};
        const int64_t count = clips.size();
        call(pedra_measure_clips, clips.data(), count, &options,
             output<double>(totals, count * PEDRA_MEASURES * 2));
      });
}
