#include "checks.hpp"

#include <cmath>
#include <cstdarg>
#include <cstdio>

#include "dispatch.hpp"

namespace pedra {
namespace {

constexpr int kMessageSize = 320;
thread_local char last_error[kMessageSize];

}  // namespace

void throw_input_error(const char* format, ...) {
  char message[kMessageSize];
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  throw std::invalid_argument(message);
}

pedra_status record_failure(pedra_status status, const char* message) {
  std::snprintf(last_error, sizeof last_error, "%s", message);
  return status;
}

void require_arrays(int64_t count, std::initializer_list<const void*> arrays) {
  if (count < 0) throw_input_error("expected sizes of 0 or more, got %lld", Printable(count));
  for (const void* array : arrays) {
    if (count > 0 && !array) throw_input_error("expected an array, got a null pointer");
  }
}

void require_offsets(const char* name, const int64_t* offsets, int64_t groups, int64_t rows) {
  if (groups < 0 || !offsets)
    throw_input_error("%s: expected at least one entry, the leading 0", name);
  if (offsets[0] != 0)
    throw_input_error("%s: expected to start at 0, got %lld", name, Printable(offsets[0]));
  for (int64_t i = 1; i <= groups; ++i) {
    if (offsets[i] < offsets[i - 1]) {
      throw_input_error("%s: expected non-decreasing values, got %lld after %lld at entry %lld",
                        name, Printable(offsets[i]), Printable(offsets[i - 1]), Printable(i));
    }
  }
  if (offsets[groups] != rows) {
    throw_input_error("%s: expected to end at the number of rows, %lld, got %lld", name,
                      Printable(rows), Printable(offsets[groups]));
  }
}

void require_indices(const char* name, const int64_t* indices, int64_t count, int64_t bound) {
  for (int64_t row = 0; row < count; ++row) {
    if (indices[row] < 0 || indices[row] >= bound) {
      throw_input_error("%s: expected indices in [0, %lld), got %lld in row %lld", name,
                        Printable(bound), Printable(indices[row]), Printable(row));
    }
  }
}

template <class T>
void require_bounded(const char* name, const T* values, int64_t begin, int64_t end, int columns,
                     T limit) {
  if (loops_for<T>().all_within(values + begin * columns, (end - begin) * columns, limit)) return;
  for (int64_t i = begin * columns; i < end * columns; ++i) {
    const Printable row = i / columns;
    if (std::isnan(values[i]))
      throw_input_error("%s: expected finite values, got NaN in row %lld", name, row);
    if (std::abs(values[i]) > limit) {
      throw_input_error("%s: expected finite values within +-%.2g, got %g in row %lld", name,
                        double(limit), double(values[i]), row);
    }
  }
}

template void require_bounded(const char*, const float*, int64_t, int64_t, int, float);
template void require_bounded(const char*, const double*, int64_t, int64_t, int, double);

}  // namespace pedra

const char* pedra_last_error(void) { return pedra::last_error; }
