"""`similar` with SetSimilaritySearch's exact all-pairs search."""

from SetSimilaritySearch import all_pairs
from shared import parse_arguments, read_sets, write_similar

arguments = parse_arguments()
owners, sets = read_sets(arguments.log)
# It compares floats, so lower the threshold slightly. The exact check decides the borderline.
pairs = all_pairs(sets, "jaccard", float(arguments.threshold) - 1e-9)
candidates = ((later, [earlier]) for later, earlier, _ in pairs)
write_similar(arguments.output, owners, sets, candidates, arguments.threshold)
