# A simulated Entra ID tenant. For a real one, see docs/entra-id.md.
type: entra-id
url: sandbox://entra/v1.0
auth:
  type: client-credentials
  tokenUrl: sandbox://entra/oauth2/v2.0/token
  clientId: agent
  clientSecret: sandbox
