from hypothesis import HealthCheck, Phase, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.explicit, Phase.generate],  # shrinking retrains or recompiles for minutes
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
