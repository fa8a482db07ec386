// Frame-to-frame association into tracklets. Each has a constant-velocity Kalman filter on its box
// centre and a random walk on its log height. All noise is in body heights and seconds, so one set
// of options serves any image size and frame rate.
#include <algorithm>
#include <cmath>
#include <vector>

#include "detections.hpp"
#include "matching.hpp"

namespace pedra {
namespace {

using Options = pedra_association_options;

double square(double value) { return value * value; }

struct Observation {
  int64_t row, label;
  double centre[2], log_height;
};

class Tracklet {
 public:
  Tracklet(int64_t id, const Observation& first, double time, const Options& options)
      : id(id),
        last_seen(time),
        label_(first.label),
        centre_{first.centre[0], first.centre[1]},
        log_height_(first.log_height),
        position_variance_(square(options.position_noise)),
        speed_variance_(square(options.speed_spread)),
        size_variance_(square(options.size_noise)) {}

  void predict(double step, const Options& options) {
    const double drift = square(options.speed_drift) * step;
    for (int axis = 0; axis < 2; ++axis) centre_[axis] += velocity_[axis] * step;
    position_variance_ += step * (2 * covariance_ + step * (speed_variance_ + drift / 3));
    covariance_ += step * (speed_variance_ + drift / 2);
    speed_variance_ += drift;
    size_variance_ += square(options.size_drift) * step;

    position_innovation_ = position_variance_ + square(options.position_noise);
    size_innovation_ = size_variance_ + square(options.size_noise);
    pixel_innovation_ = position_innovation_ * std::exp(2 * log_height_);
    // An uncertain prediction gives a box less likelihood than a sharp one at the same distance.
    log_variance_ratio_ = 2 * std::log(position_innovation_ / square(options.position_noise));
  }

  // The horizontal range outside which `gain` is zero.
  double left_limit(double gate) const { return centre_[0] - gate * std::sqrt(pixel_innovation_); }
  double right_limit(double gate) const { return centre_[0] + gate * std::sqrt(pixel_innovation_); }

  // Twice the log-likelihood above that of a box on the gate.
  double gain(const Observation& observation, double gate) const {
    if (observation.label != label_) return 0;
    const double mahalanobis_squared =
        squared_norm(observation.centre[0] - centre_[0], observation.centre[1] - centre_[1]) /
            pixel_innovation_ +
        square(observation.log_height - log_height_) / size_innovation_;
    const double gain = square(gate) - mahalanobis_squared - log_variance_ratio_;
    return std::isfinite(gain) ? gain : 0;
  }

  void update(const Observation& observation, double time) {
    const double position_gain = position_variance_ / position_innovation_;
    const double speed_gain = covariance_ / position_innovation_;
    for (int axis = 0; axis < 2; ++axis) {
      const double error = observation.centre[axis] - centre_[axis];
      centre_[axis] += position_gain * error;
      velocity_[axis] += speed_gain * error;
    }
    speed_variance_ -= speed_gain * covariance_;
    covariance_ *= 1 - position_gain;
    position_variance_ *= 1 - position_gain;
    const double size_gain = size_variance_ / size_innovation_;
    log_height_ += size_gain * (observation.log_height - log_height_);
    size_variance_ *= 1 - size_gain;
    last_seen = time;
  }

  int64_t id;
  double last_seen;

 private:
  int64_t label_;
  double centre_[2], velocity_[2] = {0, 0}, log_height_;
  double position_variance_, covariance_ = 0, speed_variance_, size_variance_;
  // The innovations are variances: of the state plus the measurement.
  double position_innovation_ = 0, size_innovation_ = 0, pixel_innovation_ = 0,
         log_variance_ratio_ = 0;
};

class Associator {
 public:
  Associator(const pedra_detections& detections, const Options& options, int64_t* tracklet,
             double* lead)
      : detections_(detections), options_(options), tracklet_of_(tracklet), lead_(lead) {}

  void add_frame(int64_t frame, double time, double previous_time) {
    // Whatever the frame rate, a tracklet may go on into the very next frame.
    auto lost = [&](const Tracklet& tracklet) {
      return tracklet.last_seen < previous_time &&
             time - tracklet.last_seen > options_.max_coast + kTimeSlack;
    };
    live_.erase(std::remove_if(live_.begin(), live_.end(), lost), live_.end());
    for (Tracklet& tracklet : live_) tracklet.predict(time - previous_time, options_);

    // As in ByteTrack, confident boxes are matched first. The others may continue a tracklet, but
    // start none.
    for (bool confident : {true, false}) {
      collect(frame, confident);
      continue_tracklets(time);
      for (const Observation& observation : observations_) {
        if (!confident || tracklet_of_[observation.row] >= 0) continue;
        tracklet_of_[observation.row] = started_;
        live_.emplace_back(started_++, observation, time, options_);
      }
    }
  }

 private:
  void collect(int64_t frame, bool confident) {
    observations_.clear();
    for (int64_t row = detections_.offsets[frame]; row < detections_.offsets[frame + 1]; ++row) {
      if ((detections_.score[row] >= options_.start_score) != confident) continue;
      const Box box = box_at(detections_, row);
      observations_.push_back({row,
                               detections_.label[row],
                               {box.left + box.width / 2, box.top + box.height / 2},
                               std::log(box.height)});
      tracklet_of_[row] = -1;
      lead_[row] = 0;
    }
    std::stable_sort(
        observations_.begin(), observations_.end(),
        [](const Observation& a, const Observation& b) { return a.centre[0] < b.centre[0]; });
  }

  void add_edges(const Tracklet& tracklet) {
    const double low = tracklet.left_limit(options_.gate);
    const double high = tracklet.right_limit(options_.gate);
    auto observation =
        std::partition_point(observations_.begin(), observations_.end(),
                             [low](const Observation& one) { return one.centre[0] < low; });
    for (; observation != observations_.end() && observation->centre[0] <= high; ++observation) {
      const double gain = tracklet.gain(*observation, options_.gate);
      if (gain > 0) right_.push_back(observation - observations_.begin()), gain_.push_back(gain);
    }
  }

  // Each match's margin over the runner-up for its tracklet or its box, or over no match.
  void note_leads() {
    box_runner_up_.assign(observations_.size(), 0);
    for (size_t i = 0; i < live_.size(); ++i) {
      for (int64_t edge = offsets_[i]; edge < offsets_[i + 1]; ++edge) {
        double& runner_up = box_runner_up_[right_[edge]];
        if (right_[edge] != partner_[i]) runner_up = std::max(runner_up, gain_[edge]);
      }
    }
    for (size_t i = 0; i < live_.size(); ++i) {
      if (partner_[i] < 0) continue;
      double matched_gain = 0, runner_up = box_runner_up_[partner_[i]];
      for (int64_t edge = offsets_[i]; edge < offsets_[i + 1]; ++edge) {
        double& gain = right_[edge] == partner_[i] ? matched_gain : runner_up;
        gain = std::max(gain, gain_[edge]);
      }
      lead_[observations_[partner_[i]].row] = matched_gain - runner_up;
    }
  }

  void continue_tracklets(double time) {
    offsets_.assign(1, 0);
    right_.clear();
    gain_.clear();
    for (const Tracklet& tracklet : live_) {
      if (tracklet.last_seen < time) add_edges(tracklet);
      offsets_.push_back(right_.size());
    }
    partner_.assign(live_.size(), -1);
    matcher_.match({offsets_.data(), int64_t(live_.size()), right_.data(), gain_.data(),
                    int64_t(observations_.size())},
                   partner_.data());
    note_leads();
    for (size_t i = 0; i < live_.size(); ++i) {
      if (partner_[i] < 0) continue;
      live_[i].update(observations_[partner_[i]], time);
      tracklet_of_[observations_[partner_[i]].row] = live_[i].id;
    }
  }

  const pedra_detections& detections_;
  const Options& options_;
  int64_t* tracklet_of_;
  double* lead_;
  int64_t started_ = 0;
  std::vector<Tracklet> live_;
  std::vector<Observation> observations_;
  std::vector<int64_t> offsets_, right_, partner_;
  std::vector<double> gain_, box_runner_up_;
  Matcher matcher_;
};

}  // namespace
}  // namespace pedra

pedra_status pedra_associate(const pedra_detections* detections, const double* frame_time,
                             const pedra_association_options* options, int64_t* tracklet,
                             double* lead) {
  using namespace pedra;
  return guarded([&] {
    require_detections(detections);
    require_arrays(1, {options});
    require_arrays(detections->frames, {frame_time});
    require_arrays(detections->rows, {tracklet, lead});
    require_bounded("time", frame_time, 0, detections->frames, 1, kMaxCoordinate<double>);
    Associator associator(*detections, *options, tracklet, lead);
    for (int64_t frame = 0; frame < detections->frames; ++frame) {
      const double previous = frame_time[std::max<int64_t>(frame - 1, 0)];
      if (frame > 0 && !(frame_time[frame] > previous)) {
        throw_input_error("time: expected increasing values, but frame %lld is not later",
                          Printable(frame));
      }
      associator.add_frame(frame, frame_time[frame], previous);
    }
  });
}
