INCLUDE lzagent_reporttop.
INCLUDE lzagent_reportuxx.
