from html.parser import HTMLParser

import numpy as np
import pytest
from scipy.stats import chi2_contingency

from shadow_data.results import Result, Trial, add_results
from shadow_training.report import write_report
from shadow_training.statistics import shadow_beside, wilson_interval, z_test
from tests.helpers import refused


def row(successes, episodes=100, **fields):
    usual = {"simulator": "pybullet", "task": "stack", "method": "shadow", "source": "a+b", "robot": "c+d"}
    return Result(**usual | fields, successes=successes, episodes=episodes)


def test_the_z_test_is_scipys_chi_squared_test():
    random = np.random.default_rng(0)
    for episodes in random.integers(2, 200, (200, 2)):
        successes = random.integers([1, 0], [episodes[0], episodes[1] + 1])
        wanted = chi2_contingency([successes, episodes - successes], correction=False).pvalue
        assert z_test(*map(row, successes.tolist(), episodes.tolist())) == pytest.approx(wanted, rel=1e-9)
    assert z_test(row(0), row(0)) == z_test(row(100), row(100)) == z_test(row(0, 0), row(5)) == 1


@pytest.mark.parametrize(("successes", "episodes"), [(0, 100), (97, 100), (81, 263), (1, 1)])
def test_a_wilson_interval_holds_the_rates_that_a_score_test_accepts(successes, episodes):
    squared, rate = 1.959963985**2 / episodes, successes / episodes
    roots = np.roots([1 + squared, -2 * rate - squared, rate**2])  # of (rate - p)² = z² p (1 - p) / n
    assert wilson_interval(row(successes, episodes)) == pytest.approx(sorted(roots), abs=1e-8)


def test_a_baseline_is_tested_against_shadow_under_its_own_conditions():
    others = [row(1, robot="e+f"), row(2, task="can"), row(3, camera_noise=(0.01, 5)), row(4, training_seed=1)]
    naive, peer = row(10, method="naive", training_seed=0), row(90)
    assert shadow_beside(naive, [*others, naive, peer]) == peer
    assert shadow_beside(naive, others) is None and shadow_beside(peer, [naive, peer]) is None


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.names, self.text = set(), ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.names |= {tag, *dict(attributes)}

    def handle_data(self, data):
        self.text += data


def test_only_a_significantly_worse_method_has_an_asterisk(tmp_path):
    add_results(tmp_path / "results.json", [row(90), row(70, method="naive"), row(85, method="mirage")])
    add_results(tmp_path / "results.json", [row(100, method="black_only")])
    text = Page(write_report(tmp_path)).text
    assert "< 0.001 *" in text and "0.285\n" in text and "0.001\n" in text


def test_names_and_notes_stay_text(tmp_path):
    typed = '"><script onload=x>{{ 7*7 }} & é</script>'
    fields = dict.fromkeys(("task", "method", "source", "robot", "variant"), typed)
    noted = row(0, 0, simulator="real", targets=["<img>"], **fields)
    add_results(tmp_path / "results.json", [noted.with_trials([Trial(outcome="failure", message=f"note {typed}")])])
    page = Page(write_report(tmp_path))
    assert f"note {typed}" in page.text and not page.names & {"script", "onload", "img", "src", "href"}


def test_another_file_is_not_taken_for_the_results_beside_it(tmp_path):
    add_results(tmp_path / "results.json", [row(5)])
    add_results(tmp_path / "older.json", [row(6)])
    assert "has no results.json" in refused("report", tmp_path / "older.json")
    assert "exists" in refused("report", tmp_path, "--rows", tmp_path / "older.json")


@pytest.mark.parametrize(("size", "address"), [(10, "data:video/mp4;base64,"), (3_000_000, '"videos/a%20%231.mp4"')])
def test_videos_are_embedded_until_they_would_swell_the_page(size, address, tmp_path):
    (tmp_path / "videos").mkdir()
    trials = [Trial(outcome="success", video=f"videos/a #{number}.mp4") for number in range(2)]
    for trial in trials:
        (tmp_path / trial.video).write_bytes(bytes(size))
    add_results(tmp_path / "results.json", [row(5), row(0, 0, method="naive").with_trials(trials)])
    page = write_report(tmp_path).read_text()
    assert address in page and len(page) < 100_000
