// The natural cubic smoothing spline, by Reinsch's method. With the second derivatives at the inner
// knots as unknowns, the system (R + lambda Q'Q) g'' = Q'y has five bands, and is solved in O(n).
#pragma once

#include "common.h"

namespace pedra {

// Steps longer than this many median steps are gaps, and do not count towards the sampling
// interval.
constexpr double kMaxRegularStep = 1.75;

PEDRA_MATH double spline_penalty(double tau, double interval) {
  return tau * tau * (tau * tau) / interval;
}

// `lower` and `upper` are the two middle steps, or the one twice.
PEDRA_MATH double regular_step_limit(double lower, double upper) {
  return kMaxRegularStep * (lower + upper) / 2 + kTimeSlack;
}

// The interval from one knot to the next.
template <class V>
struct SplineStep {
  V length, inverse, slope[2];
};

// One row of the system after elimination. A row of zeros stands for a knot whose g'' is zero.
template <class V>
struct SplineRow {
  V inverse_pivot, next, after_next, right[2];
};

// The row of the knot between steps `before` and `after`. `then` is the step that follows those.
template <class V>
PEDRA_MATH SplineRow<V> spline_eliminate(const SplineStep<V>& before, const SplineStep<V>& after,
                                         const SplineStep<V>& then, V penalty,
                                         const SplineRow<V>& one_up, const SplineRow<V>& two_up) {
  const V centre = before.inverse + after.inverse;
  const V diagonal = (before.length + after.length) * (1.0 / 3) +
                     penalty * (squared_norm(before.inverse, after.inverse) + centre * centre);
  const V near = one_up.next * one_up.inverse_pivot;
  const V far = two_up.after_next * two_up.inverse_pivot;

  SplineRow<V> row;
  row.inverse_pivot = 1.0 / (diagonal - far * two_up.after_next - near * one_up.next);
  row.next = after.length * (1.0 / 6) -
             penalty * after.inverse * (centre + after.inverse + then.inverse) -
             near * one_up.after_next;
  row.after_next = penalty * after.inverse * then.inverse;
  for (int axis = 0; axis < 2; ++axis) {
    row.right[axis] = after.slope[axis] - before.slope[axis] - far * two_up.right[axis] -
                      near * one_up.right[axis];
  }
  return row;
}

// g'' at a knot, from g'' at the two that follow it.
template <class V>
PEDRA_MATH V spline_substitute(const SplineRow<V>& row, int axis, V next, V after_next) {
  return (row.right[axis] - row.after_next * after_next - row.next * next) * row.inverse_pivot;
}

// g - y at a knot, from g''' on either side of it.
template <class V>
PEDRA_MATH V spline_shift(V penalty, V jerk_before, V jerk_after) {
  return penalty * (jerk_before - jerk_after);
}

// g' at one end of a step, from the slope of g's chord and g'' here and at the other end.
// `length` is negative at the step's far end.
template <class V>
PEDRA_MATH V spline_velocity(V chord, V length, V here, V there) {
  return chord - length * (here + here + there) * (1.0 / 6);
}

}  // namespace pedra
