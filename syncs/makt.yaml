# English material descriptions, read in full on each run.
type: magritte-sap-source-adapter
source: erp
sapType: table
obj: MAKT
filter: SPRAS=E
