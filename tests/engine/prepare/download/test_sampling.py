"""A capped download gives every record the same chance, and never asks for a deep page."""

from functools import cache
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pytest
import services as made_up
from scipy.stats import ks_2samp

from qgis_sdm.core.feedback import Feedback
from qgis_sdm.core.sources import PolygonSource
from qgis_sdm.geo.shapes import box
from qgis_sdm.prepare.download import sampling
from qgis_sdm.prepare.download.gbif import X, Y, get_records, match_species
from qgis_sdm.prepare.download.sampling import Extent, draw_pages
from qgis_sdm.prepare.download.services import Services

WORLD = Extent(-180, -90, 180, 90)


def towns(count, random):
    """Crowded places, many of them on whole degrees, where the map is cut. The last 50 are on a far island."""
    centres = random.uniform((-20, -20), (20, 20), (8, 2))
    places = centres[random.geometric(0.4, count) % 8] + random.normal(0, 3, (count, 2))
    places[::7] = places[::7].round()
    places[-50:] = random.normal((150, -40), 0.1, (50, 2))
    return places.round(6)


def sampler(places):
    @cache
    def held(extent):
        return np.flatnonzero(((places >= extent[:2]) & (places <= extent[2:])).all(axis=1))

    def sample(size, seed):
        pages = draw_pages([(WORLD, len(places))], size, lambda extent: len(held(extent)), np.random.default_rng(seed))
        assert all(0 < limit <= 300 and offset + limit <= sampling.DEEPEST for _, offset, limit in pages)
        return np.concatenate([held(extent)[offset:][:limit] for extent, offset, limit in pages])

    return sample


@pytest.mark.parametrize("seed", range(5))
def test_any_size_is_met_exactly_and_without_repeats(seed):
    random = np.random.default_rng(seed)
    places = towns(random.integers(100, 120_000), random)
    sample = sampler(places)
    for size in (1, random.integers(1, len(places)), len(places) - 1, len(places)):
        found = sample(size, seed)
        assert len(found) == len(set(found)) == size


@pytest.mark.parametrize(("deepest", "size"), [(1000, 1000), (60, 1600)])  # the second gives small quotas whole
def test_every_record_has_the_same_chance(monkeypatch, deepest, size):
    monkeypatch.setattr(sampling, "DEEPEST", deepest)
    places, draws = towns(4000 if deepest > 100 else 8000, np.random.default_rng(0)), 200
    places += np.random.default_rng(1).uniform(0, 0.5, places.shape).round(6)
    sample, share = sampler(places), size / len(places)
    times = np.bincount(np.concatenate([sample(size, seed) for seed in range(draws)]), minlength=len(places))
    scores = (times - draws * share) / np.sqrt(draws * share * (1 - share))
    assert scores.std() == pytest.approx(1, abs=0.1)
    assert np.abs(scores).max() < 5


@pytest.fixture
def fewer_requests(monkeypatch):
    monkeypatch.setattr(sampling, "_RUNS", 40)


def download(area=None, feedback=None, **options):
    taxon = match_species(made_up.SPECIES, Services(), Feedback())
    area = area and PolygonSource("area", (bytes(box(*area).ExportToWkb()),), "EPSG:4326")
    return get_records(taxon, area, Services(), feedback or Feedback(), **options)


def depth(services):
    queries = [parse_qs(urlsplit(path).query) for path in services.requests if "search" in path]
    return max(int(query["offset"][0]) + int(query["limit"][0]) for query in queries)


def test_samples_of_a_common_species_are_fair_and_differ_by_seed(services, fewer_requests):
    places = towns(40_000, np.random.default_rng(0))
    services.records = made_up.made_up_records(places)
    first, second = (download(max_records=1000, seed=seed) for seed in (0, 1))
    for records in (first, second):
        assert (len(records.table), records.available) == (1000, 40_000)
        assert "a random sample of 40,000" in records.credit.source
        assert records.table["year"].mean() == pytest.approx(2005.5, abs=1.2)  # the newest 10,000 would give 2020.5
        for column, true in zip((X, Y), places.T, strict=True):
            assert ks_2samp(records.table[column], true).statistic < 0.08
    assert len(set(first.table["gbifID"]) & set(second.table["gbifID"])) < 125  # 25 by chance
    assert depth(services) <= 10_000


def test_all_of_more_than_ten_thousand_are_found_within_an_area(services):
    places = np.random.default_rng(0).uniform((10, 10), (12, 12), (12_000, 2)).round(2)
    services.records = made_up.made_up_records(places)
    records = download((10.005, 10.005, 11.995, 11.905), told := Feedback(), max_records=20_000)
    assert len(records.table) == records.available == ((places > 10.005) & (places < (11.995, 11.905))).all(1).sum()
    assert len(records.table) > 10_000 >= depth(services)
    assert not told.warnings


def test_an_area_with_a_small_share_of_its_box_still_gets_a_full_and_fair_sample(services, fewer_requests):
    places = np.random.default_rng(0).uniform((10, 10), (11, 11), (12_000, 2)).round(6)
    services.records = made_up.made_up_records(places)
    table = download((10, 10, 10.2, 11), max_records=500).table
    assert len(table) == 500 and table[X].max() <= 10.2
    assert table[Y].mean() == pytest.approx(10.5, abs=0.05)


def test_a_place_with_more_than_can_be_paged_is_reported(services, monkeypatch):
    monkeypatch.setattr(sampling, "DEEPEST", 300)
    services.records = made_up.made_up_records([(10, 10)] * 350 + [(11, 11)] * 5)
    assert len(download(feedback=(told := Feedback())).table) == 305
    assert "counts 355 records but gave 305" in told.warnings[0]


def test_the_search_for_an_areas_few_records_ends():
    for wanted, total in np.random.default_rng(0).integers(1, (100_000, 500_000), (500, 2)).tolist():
        sizes = list(sampling.sample_sizes(wanted, total))
        assert sizes[0] >= min(wanted, total)
        assert sizes[-1] == total or sum(sizes) >= 100_000
        assert sum(sizes) <= 250_000


def test_domestic_forms_are_no_records_of_the_wild_species(services):
    for row, lower in zip(services.records, ("familiaris L.", "f. domestica", "subsp. montana"), strict=False):
        row["scientificName"] += f" {lower}"
    taxon = match_species(made_up.SPECIES, Services(), Feedback())
    kept = get_records(taxon, None, Services(), Feedback()).table["gbifID"]
    assert set(kept) == {row["gbifID"] for row in services.records[2:]}
