import pytest


@pytest.fixture(autouse=True)
def no_report(monkeypatch, request):
    """Pictures take most of a tiny run's time, so only one test of each recipe draws them."""
    if "report" not in request.node.name:
        monkeypatch.setattr("gated_jax.recipes.driver._report", lambda *_: "")
