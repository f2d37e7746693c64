# The cost centers that are valid today, with no review.
source: fi
target: cost-centers
approval: auto
