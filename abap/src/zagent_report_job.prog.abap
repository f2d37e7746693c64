REPORT zagent_report_job.

PARAMETERS p_run TYPE zcl_agent_report=>ty_run.

START-OF-SELECTION.
  zcl_agent_report=>work( p_run ).
