// Input checks. Inside the core a failure is an exception; `guarded` turns it into a status.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <new>
#include <stdexcept>

#include "../math/common.h"
#include "pedra.h"

namespace pedra {

template <class T>
constexpr T kInfinity = std::numeric_limits<T>::infinity();
template <class T>
constexpr T kNaN = std::numeric_limits<T>::quiet_NaN();
template <class T>
constexpr T kLargest = std::numeric_limits<T>::max();

// Printed with %lld, whichever type int64_t is.
using Printable = long long;

[[noreturn]] void throw_input_error(const char* format, ...) __attribute__((format(printf, 1, 2)));

pedra_status record_failure(pedra_status status, const char* message);

template <class Body>
pedra_status guarded(Body body) {
  try {
    body();
    return PEDRA_OK;
  } catch (const std::invalid_argument& error) {
    return record_failure(PEDRA_BAD_INPUT, error.what());
  } catch (const std::bad_alloc&) {
    return record_failure(PEDRA_NO_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return record_failure(PEDRA_INTERNAL_ERROR, error.what());
  }
}

// Calls `body` with a zero of the element type.
template <class Body>
pedra_status guarded(pedra_dtype dtype, Body body) {
  return guarded([&] {
    if (dtype == PEDRA_FLOAT32) return body(0.0f);
    if (dtype == PEDRA_FLOAT64) return body(0.0);
    throw_input_error("dtype: expected PEDRA_FLOAT32 or PEDRA_FLOAT64");
  });
}

// Rejects a negative count, and a null pointer where there should be elements.
void require_arrays(int64_t count, std::initializer_list<const void*> arrays);

void require_offsets(const char* name, const int64_t* offsets, int64_t groups, int64_t rows);

void require_indices(const char* name, const int64_t* indices, int64_t count, int64_t bound);

// Rejects NaN and magnitudes above `limit` in rows [begin, end) of values[.., columns].
template <class T>
void require_bounded(const char* name, const T* values, int64_t begin, int64_t end, int columns,
                     T limit);

}  // namespace pedra
