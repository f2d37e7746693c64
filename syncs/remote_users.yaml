# A function of another system.
type: magritte-sap-source-adapter
source: erp
sapType: remotefunction
context: T50
obj: BAPI_USER_GETLIST
paramName: USERLIST
