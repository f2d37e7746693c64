# Every job record: past, current and future.
source: hr
entity: EmpJob
