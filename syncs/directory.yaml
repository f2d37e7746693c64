# A dataset for each entity, under datasets/directory/.
source: ldap
entities: [users, groups, memberships]
