def print_table(header, rows):
    print(f"\n| {' | '.join(header)} |\n|---{'|--:' * (len(header) - 1)}|")
    for row in rows:
        cells = ("" if c is None else c if isinstance(c, str) else f"{c:.2f}" for c in row)
        print(f"| {' | '.join(cells)} |", flush=True)
