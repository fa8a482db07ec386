"""Plots the saved results, and prints the plots' paths."""

import sys

from regression.records import plot_history, read_all, results_folder

if __name__ == "__main__":
    folder = results_folder()
    if not (records := read_all(folder)):
        print(f"error: {folder} holds no results. `make bench` saves some.", file=sys.stderr)
        sys.exit(2)
    print(*plot_history(records, folder), sep="\n")
