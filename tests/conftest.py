import os

from hypothesis import HealthCheck, Phase, settings

settings.register_profile(
    "quick", max_examples=30, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile(
    "long", settings.get_profile("quick"), max_examples=int(os.environ.get("EXAMPLES", 1000)), derandomize=False
)
settings.register_profile("x", settings.get_profile("long"), phases=[Phase.generate])
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))
