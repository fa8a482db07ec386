#pragma once

#include <cstdint>
#include <memory>
#include <new>

namespace pedra {

// Scratch memory that is aligned for any vector, and not zeroed. It only grows, and growing
// discards its contents.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(int64_t size) { reserve(size); }

  T* reserve(int64_t size) {
    if (size > capacity_ || !data_) {
      if (size > PTRDIFF_MAX / int64_t(sizeof(T))) throw std::bad_alloc();
      data_.reset(static_cast<T*>(::operator new(size * sizeof(T), kAlignment)));
      capacity_ = size;
    }
    return data();
  }

  T* data() const { return data_.get(); }
  T& operator[](int64_t index) const { return data()[index]; }

 private:
  static constexpr std::align_val_t kAlignment{64};

  struct Free {
    void operator()(T* data) const { ::operator delete(data, kAlignment); }
  };

  std::unique_ptr<T, Free> data_;
  int64_t capacity_ = 0;
};

}  // namespace pedra
