#pragma once

#include <cstdint>
#include <vector>

namespace pedra {

// The edges of left node i are right[offsets[i] .. offsets[i + 1]), each with its gain.
struct Edges {
  const int64_t* offsets;
  int64_t lefts;
  const int64_t* right;
  const double* gain;
  int64_t rights;
};

// Maximum-weight bipartite matching by shortest augmenting paths, a sparse Hungarian method. Nodes
// may stay unmatched. Each search visits only the edges that compete, so a sparse graph takes
// near-linear time.
class Matcher {
 public:
  // Fills partner[lefts] with right nodes, or -1.
  void match(const Edges& edges, int64_t* partner);

 private:
  struct Column {
    double price = 0, distance = 0;
    int64_t owner = -1, via = -1, reached_in = -1;
    bool settled = false;
  };

  void augment(const Edges& edges, int64_t start, int64_t* partner);

  std::vector<Column> columns_;
  std::vector<double> profit_;
  std::vector<int64_t> settled_;
  std::vector<std::pair<double, int64_t>> queue_;
};

}  // namespace pedra
