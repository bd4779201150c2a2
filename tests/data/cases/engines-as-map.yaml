engines:
  reactor:
    refresh_interval: 60
