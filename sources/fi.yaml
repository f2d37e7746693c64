# Simulated S/4HANA finance services. For real ones, see docs/sap-fi.md.
type: sap-fi
url: sandbox://fi
companyCode: "1010"
usernamePassword: FOUNDRY:sandbox
