// Merge sort of one tile in shared memory. `precedes(a, b)` orders the items.
#pragma once

#include "device.h"

namespace pedra {

// For each thread. An odd number keeps the threads' runs in different banks.
constexpr int kItems = PEDRA_ITEMS;
constexpr int kSortTile = kThreads * kItems;

PEDRA_DEVICE bool precedes(float a, float b) { return a < b; }
PEDRA_DEVICE bool precedes(double a, double b) { return a < b; }

// Items `rank` onward of the merger of the sorted runs [0, middle) and [middle, end). Those past
// the end are repeats.
template <class Item, class I>
PEDRA_DEVICE void merge_items(const Item* runs, I middle, I end, I rank, Item (&merged)[kItems]) {
  I i = first_where(greater<I>(0, rank - (end - middle)), lesser(rank, middle),
                    [=](I left) { return precedes(runs[middle + rank - 1 - left], runs[left]); });
  I j = middle + rank - i;
  Item left = runs[lesser<I>(i, end - 1)], right = runs[lesser<I>(j, end - 1)];
#pragma unroll
  for (int k = 0; k < kItems; ++k) {
    if (j < end && (i >= middle || precedes(right, left))) {
      merged[k] = right;
      right = runs[lesser<I>(++j, end - 1)];
    } else {
      merged[k] = left;
      left = runs[lesser<I>(++i, end - 1)];
    }
  }
}

// Puts the thread's items in its run of the tile.
template <class Item>
PEDRA_DEVICE void store_items(const Item (&registers)[kItems], Item* tile, int count) {
  const int first = threadIdx.x * kItems;
#pragma unroll
  for (int k = 0; k < kItems; ++k) {
    if (first + k < count) tile[first + k] = registers[k];
  }
}

// Begins and ends with a barrier.
template <class Item>
PEDRA_DEVICE void block_sort(Item* tile, int count) {
  const int first = threadIdx.x * kItems;
  Item registers[kItems] = {};
  __syncthreads();
  if (first < count) {
#pragma unroll
    for (int k = 0; k < kItems; ++k) {
      if (first + k < count) registers[k] = tile[first + k];
    }
#pragma unroll
    for (int round = 0; round < kItems; ++round) {
#pragma unroll
      for (int k = round % 2; k + 1 < kItems; k += 2) {
        const Item a = registers[k], b = registers[k + 1];
        if (first + k + 1 < count && precedes(b, a)) registers[k] = b, registers[k + 1] = a;
      }
    }
    store_items(registers, tile, count);
  }
  for (int threads = 1; threads * kItems < count; threads *= 2) {
    const int width = threads * kItems, begin = (threadIdx.x & -(2 * threads)) * kItems;
    __syncthreads();
    if (first < count) {
      const int rest = count - begin;
      merge_items(tile + begin, lesser(width, rest), lesser(2 * width, rest), first - begin,
                  registers);
    }
    __syncthreads();
    store_items(registers, tile, count);
  }
  __syncthreads();
}

}  // namespace pedra
