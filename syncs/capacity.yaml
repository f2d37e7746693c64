# Working time and absence for each person and period.
source: hr
target: capacity
approval: auto
