# compose.yaml gives the database and the token as variables.
feeds:
  - source: table
    tables: [notes]
