// Sorts every group of ragged rows: first each tile by itself, then by passes that merge runs.
#pragma once

#include "block_sort.h"
#include "groups.h"

namespace pedra {

// A tile of the group at [first, first + size), which starts `begin` rows into it.
struct GroupTile {
  Index first, size, begin;

  PEDRA_DEVICE int count() const { return int(lesser<Index>(kSortTile, size - begin)); }

  PEDRA_DEVICE int merge_passes() const {
    int passes = 0;
    while ((Index(kSortTile) << passes) < size) ++passes;
    return passes;
  }
};

// Distributes the tiles among the blocks, with no table of them. Each group has a first tile. And
// in any window of a tile's length at most one further tile starts, in the group that the window
// starts in.
template <class Body>
PEDRA_DEVICE void for_each_tile(const Groups& groups, Body body) {
  const Index windows = (groups.rows + kSortTile - 1) / kSortTile;
  for (Index work = blockIdx.x; work < groups.count + windows; work += gridDim.x) {
    const bool further = work >= groups.count;
    if (further && *groups.longest <= kSortTile) return;
    const Index window = (work - groups.count) * kSortTile;
    const Index group = further ? groups.group_of(window) : work;
    const Index first = groups.offsets[group], size = groups.size(group);
    const Index begin = further ? (window - first + kSortTile - 1) / kSortTile * kSortTile : 0;
    if (begin < size && (begin > 0 || !further)) body(GroupTile{first, size, begin});
  }
}

template <class Item>
PEDRA_DEVICE void write_tile(const Item* tile, int count, Item* target) {
  for (int i = threadIdx.x; i < count; i += kThreads) target[i] = tile[i];
  __syncthreads();
}

// Each pass moves a group to the other buffer, so it starts in the one that ends it in `sorted`.
template <class Item, class Load>
PEDRA_DEVICE void sort_tiles_of(const Groups& groups, Item* sorted, Item* spare, Load load) {
  static_assert(sizeof(Item) == PEDRA_ITEM_BYTES, "the launcher allocates by this size");
  __shared__ Item items[kSortTile];
  if (groups.broken()) return;
  for_each_tile(groups, [&](GroupTile tile) {
    const Index first = tile.first + tile.begin;
    for (int i = threadIdx.x; i < tile.count(); i += kThreads) items[i] = load(first + i);
    block_sort(items, tile.count());
    write_tile(items, tile.count(), (tile.merge_passes() % 2 ? spare : sorted) + first);
  });
}

template <class Item>
PEDRA_DEVICE void merge_runs_of(const Groups& groups, int pass, Item* sorted, Item* spare) {
  __shared__ Item items[kSortTile];
  const Index width = Index(kSortTile) << pass;
  if (groups.broken() || *groups.longest <= width) return;
  for_each_tile(groups, [&](GroupTile tile) {
    if (tile.size <= width) return;
    const bool in_spare = (tile.merge_passes() - pass) % 2;
    const Index begin = tile.begin / (2 * width) * (2 * width), rest = tile.size - begin;
    const int thread_first = threadIdx.x * kItems;
    if (thread_first < tile.count()) {
      Item registers[kItems];
      merge_items((in_spare ? spare : sorted) + tile.first + begin, lesser(width, rest),
                  lesser(2 * width, rest), tile.begin - begin + thread_first, registers);
      store_items(registers, items, tile.count());
    }
    __syncthreads();
    write_tile(items, tile.count(), (in_spare ? sorted : spare) + tile.first + tile.begin);
  });
}

}  // namespace pedra
