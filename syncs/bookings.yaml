# A HANA view, which the ABAP dictionary knows as an external view.
type: magritte-sap-source-adapter
source: erp
sapType: hanaview
obj: ZEXT_SBOOK
