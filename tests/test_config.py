"""Settings, as people type them."""

import pytest
from helpers import ROOT, settings

from emosv.config.loading import load_site, to_yaml
from emosv.errors import EmosvError


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("decision.target_prior", ".05", 0.05),
        ("decision.target_prior", "1e-3", 0.001),
        ("augment.speeds", "[.9,1.1]", (0.9, 1.1)),
        ("augment.speeds", ".9, 1.1", (0.9, 1.1)),
        ("augment.speeds", "1.1", (1.1,)),
        ("augment.speeds", "", ()),
        ("ubm.max_frames", "1_000_000", 1_000_000),
        ("extractor.max_utterances", "null", None),
        ("features.normalise_mean", "on", True),
        ("train_data", "2024", ("2024",)),
        ("train_data", "My data, take #2", ("My data", "take #2")),
        ("augment.noises", "My data, take #2", "My data, take #2"),
    ],
)
def test_a_value_is_what_yaml_makes_of_it_unless_the_setting_is_text(tmp_path, name, text, value):
    config = settings(f"{name}={text}")
    found = config
    for key in name.split("."):
        found = getattr(found, key)
    assert found == value
    (tmp_path / "written.yaml").write_text(to_yaml(config))
    assert settings(config=tmp_path / "written.yaml") == config


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("augment.speeds=1,3", r"augment.speeds=\['1', '3'\]: .*<= 2"),
        ("ubm.components=4.5", "ubm.components='4.5'"),
        ("ubm.components=yes", "ubm.components='yes'"),
        ("ubm.speech=calm", "conf/default.yaml explains"),
        ("ubm=4", "unknown setting 'ubm'"),
        ("seed.x=4", "unknown setting 'seed.x'"),
        ("final.llr_scale=1", "delete 'final.llr_scale'"),
    ],
)
def test_a_bad_value_is_named(assignment, message):
    with pytest.raises(EmosvError, match=message):
        settings(assignment)


def test_a_removed_setting_is_named_with_its_file(tmp_path):
    (old := tmp_path / "old.yaml").write_text("final: {folds: 3, narrow_ramp: [0.4, 0.8]}")
    with pytest.raises(EmosvError, match=r"old.yaml: delete 'final.narrow_ramp'.*CHANGELOG"):
        settings(config=old)


def test_a_sites_time_and_account_stay_text(tmp_path):
    text = (ROOT / "conf/cluster.yaml").read_text().replace('"04:00:00"', "4:00:00")
    (tmp_path / "site.yaml").write_text(text.replace("account: null", "account: 0123"))
    site = load_site(tmp_path / "site.yaml")
    assert (site.time, site.account) == ("4:00:00", "0123")
