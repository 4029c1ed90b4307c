"""Sizes past which input is refused before it is read. Each is far above real use."""

IMAGE_VOXELS = 2**31  # 2,048 slices of 1,024 by 1,024
TABLE_BYTES = 500 * 2**20  # LUNA16's largest table has 72 MB
XML_BYTES = 50 * 2**20  # LIDC-IDRI's largest file has under 2 MB
PAIRWISE_NODULES = 50_000  # for kernel SVMs and neighbours, whose time grows with the square
