#pragma once

#include "common.h"

namespace pedra {

struct Box {
  double left, top, width, height;
};

PEDRA_MATH double shared_length(double a, double a_length, double b, double b_length) {
  const double begin = a > b ? a : b;
  const double end = a + a_length < b + b_length ? a + a_length : b + b_length;
  return end > begin ? end - begin : 0;
}

PEDRA_MATH double box_area(const Box& box) { return box.width * box.height; }

PEDRA_MATH double shared_area(const Box& a, const Box& b) {
  return shared_length(a.left, a.width, b.left, b.width) *
         shared_length(a.top, a.height, b.top, b.height);
}

}  // namespace pedra
