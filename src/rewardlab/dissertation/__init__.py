"""The study of Quindós (2023): its flags, experiment files, agents, meals and claims."""
