FUNCTION-POOL zagent_report.
