from hypothesis import HealthCheck, settings

from tests.support import STRESS

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=5000 if STRESS else 300,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
