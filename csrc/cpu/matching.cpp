#include "matching.hpp"

#include <algorithm>
#include <functional>

#include "checks.hpp"

namespace pedra {

// An unmatched node takes a private dummy column, number rights + left, with no gain.
void Matcher::match(const Edges& edges, int64_t* partner) {
  columns_.assign(edges.rights + edges.lefts, Column{});
  profit_.assign(edges.lefts, 0);
  for (int64_t left = 0; left < edges.lefts; ++left) augment(edges, left, partner);
  for (int64_t left = 0; left < edges.lefts; ++left) {
    if (partner[left] >= edges.rights) partner[left] = -1;
  }
}

// Dijkstra's search on the slack, profit + price - gain, which is zero on matched edges and never
// negative on the other edges of matched nodes.
void Matcher::augment(const Edges& edges, int64_t start, int64_t* partner) {
  queue_.clear();
  settled_.clear();
  auto reach = [&](int64_t index, int64_t left, double distance) {
    Column& column = columns_[index];
    distance += column.price;
    if (column.reached_in == start && (column.settled || distance >= column.distance)) return;
    column = {column.price, distance, column.owner, left, start, false};
    queue_.emplace_back(distance, index);
    std::push_heap(queue_.begin(), queue_.end(), std::greater<>());
  };

  int64_t index = -1;
  double distance = 0;
  for (int64_t left = start; left >= 0; left = columns_[index].owner) {
    const double base = distance + profit_[left];
    reach(edges.rights + left, left, base);
    for (int64_t edge = edges.offsets[left]; edge < edges.offsets[left + 1]; ++edge) {
      if (edges.gain[edge] > 0) reach(edges.right[edge], left, base - edges.gain[edge]);
    }
    do {
      std::pop_heap(queue_.begin(), queue_.end(), std::greater<>());
      index = queue_.back().second;
      queue_.pop_back();
    } while (columns_[index].settled);
    columns_[index].settled = true;
    distance = columns_[index].distance;
    settled_.push_back(index);
  }

  profit_[start] = -distance;
  for (int64_t passed : settled_) {
    Column& column = columns_[passed];
    column.price += distance - column.distance;
    if (column.owner >= 0) profit_[column.owner] -= distance - column.distance;
  }
  for (int64_t left = -1; left != start;) {
    left = columns_[index].owner = columns_[index].via;
    std::swap(partner[left], index);
  }
}

}  // namespace pedra

pedra_status pedra_match(const int64_t* offsets, int64_t lefts, const int64_t* right,
                         const double* gain, int64_t edges, int64_t rights, int64_t* partner) {
  using namespace pedra;
  return guarded([&] {
    require_arrays(edges, {right, gain});
    require_arrays(lefts, {partner});
    if (rights < 0 || rights > INT32_MAX) throw_input_error("rights: expected 0 to 2^31 - 1");
    require_offsets("offsets", offsets, lefts, edges);
    require_indices("right", right, edges, rights);
    require_bounded("gain", gain, 0, edges, 1, kMaxCoordinate<double>);
    std::fill_n(partner, lefts, -1);
    Matcher().match({offsets, lefts, right, gain, rights}, partner);
  });
}
