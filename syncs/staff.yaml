# Its changes wait for `agent review staff`.
source: entra
target: people
mapping: {email: userPrincipalName}
