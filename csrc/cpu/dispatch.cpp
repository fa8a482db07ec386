#include "dispatch.hpp"

#include <atomic>
#include <cstring>
#include <string>
#include <vector>

#include "checks.hpp"

namespace pedra {
namespace {

// From the slowest to the fastest.
const std::vector<const Loops*> supported = [] {
  std::vector<const Loops*> variants{&baseline_loops};
#ifdef PEDRA_HAS_AVX2
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx2")) variants.push_back(&avx2_loops);
#endif
  return variants;
}();

std::atomic<const Loops*> selected{supported.back()};

}  // namespace

const Loops& loops() { return *selected.load(std::memory_order_relaxed); }

}  // namespace pedra

using namespace pedra;

const char* pedra_simd_variant(void) { return loops().name; }

const char* pedra_supported_simd_variant(int index) {
  return index >= 0 && size_t(index) < supported.size() ? supported[index]->name : nullptr;
}

pedra_status pedra_select_simd_variant(const char* name) {
  return guarded([&] {
    require_arrays(1, {name});
    std::string choices;
    for (const Loops* variant : supported) {
      if (std::strcmp(variant->name, name) == 0) return selected.store(variant);
      choices += (choices.empty() ? "" : " or ") + std::string(variant->name);
    }
    throw_input_error("expected a SIMD variant that this processor runs: %s", choices.c_str());
  });
}
