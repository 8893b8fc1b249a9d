from partwise.geometry.grouping import RaggedArray, concatenate_ranges, group_indices, sizes_to_starts

__all__ = ["RaggedArray", "concatenate_ranges", "group_indices", "sizes_to_starts"]
