"""What any HTML report has: the frame of an offline page, tables, and embedded pictures."""
