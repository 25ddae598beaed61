def upright(obs_2, slope=1.0):
    return 1 - slope * abs(obs_2)
