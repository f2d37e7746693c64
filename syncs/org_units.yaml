# Operating units, under the columns that any source gives this target.
source: dynamics
target: org-units
approval: auto
