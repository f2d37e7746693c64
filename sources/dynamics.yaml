# A simulated Dynamics 365 environment. For a real one, see docs/dynamics.md.
type: dynamics
url: sandbox://dynamics/data
auth:
  type: client-credentials
  tokenUrl: sandbox://dynamics/oauth2/v2.0/token
  clientId: agent
  clientSecret: sandbox
