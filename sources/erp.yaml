# The built-in sandbox: a simulated SAP system that needs no set-up.
#
# For a real system, replace the URL and the logon, and run `agent secret set erp password`:
#   url: https://host:44300/sap/bc/soap/rfc    (or /sap/palantir, where that add-on is installed)
#   usernamePassword: FOUNDRY:{{password}}
type: magritte-sap-source
url: sandbox://erp/sap/palantir
usernamePassword: FOUNDRY:sandbox
client: 100
# Other systems, for the syncs whose sapType starts with `remote`. Replace or remove this one too.
contexts:
  T50: {url: "sandbox://t50/sap/bc/soap/rfc?rows=200", usernamePassword: "FOUNDRY:sandbox"}
