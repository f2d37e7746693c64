# A simulated Active Directory. For a real one, see docs/ldap.md.
type: ldap
url: sandbox://ldap
bindDn: cn=agent,dc=acme,dc=example
password: sandbox
baseDn: dc=acme,dc=example
