from types import SimpleNamespace

from mattekit.core import progress


def test_time_estimate_starts_at_first_update_of_each_phase(monkeypatch, capsys):
    times = iter([0, 100, 200, 300, 400])
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(times)))
    with progress.ProgressBar("Work") as bar:
        for fraction in (0.5, 0.6, 0.1, 0.4):
            bar.update(fraction, "x")
    expected = ["50%", "60%, 0:06:40 left", "10%", "40%, 0:03:20 left"]
    assert capsys.readouterr().err.splitlines() == [f"Work {text}: x" for text in expected]
