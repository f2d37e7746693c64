# A dataset for each entity, under datasets/people/.
source: hr
entities:
  - name: User
    select: [username, firstName, lastName, email, status]
  - Per*
  - FO*
