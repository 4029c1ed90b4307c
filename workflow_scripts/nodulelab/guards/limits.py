"""Sizes past which input is refused. Each is far above real use."""

IMAGE_VOXELS = 2**31  # 2,048 slices of 1,024 by 1,024
PATCHES_BYTES = 16 * 2**30  # unpacked; all of LUNA16's candidates at 50 by 50 take under 3 GB
TABLE_BYTES = 500 * 2**20  # unpacked; LUNA16's largest table has 72 MB
TABLE_ROWS = 3_000_000  # and 754,975 rows
TABLE_COLUMNS = 16_384  # as in Excel
TABLE_CELLS = 50_000_000
XML_BYTES = 50 * 2**20  # LIDC-IDRI's largest file has under 2 MB
PAIRWISE_NODULES = 50_000  # for kernel SVMs and neighbours, whose time grows with the square
