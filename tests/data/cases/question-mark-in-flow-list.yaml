nodegroups:
  web: [web0?, db1]
