import re
from pathlib import Path

import pytest

from pedra_fast import Settings, UsageError


def test_a_file_changes_only_what_it_names(tmp_path):
    path = tmp_path / "s.toml"
    path.write_text("\ufeff[video]\r\nanalysis_rate = 5\r\n")
    assert Settings.from_toml(path) == Settings(video={"analysis_rate": 5.0}) != Settings()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[metrics]\ntua = 1", "no setting 'metrics.tua'; did you mean metrics.tau"),
        ("tau = 1", "did you mean metrics.tau"),
        ("[Metrics]\ntau = 1", "did you mean metrics"),
        ("[metrics]\ntau = -1", "metrics.tau: input should be greater than or equal to 0"),
        ("[metrics]\ntau = nan", "finite"),
        ("[metrics]\ntau = true", "valid number"),
        ("metrics = 3", "expected a table"),
        ("version = 2", "setting version"),
        ("[metrics", "is not TOML"),
        ("a = " + "[" * 5000, "is not TOML"),
    ],
)
def test_refusals_name_the_file_and_the_key(tmp_path, text, message):
    path = tmp_path / "s.toml"
    path.write_text(text)
    with pytest.raises(UsageError, match=f"s.toml: .*{message}"):
        Settings.from_toml(path)


def test_settings_are_frozen():
    with pytest.raises(ValueError, match="frozen"):
        Settings().metrics.tau = 1


def test_the_manual_lists_every_setting_with_its_default(tmp_path):
    manual = (Path(__file__).parents[1] / "docs/settings.md").read_text()
    path = tmp_path / "s.toml"
    path.write_text(re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)[-1])
    listed = Settings.from_toml(path)
    assert listed == Settings()
    assert listed.model_dump(exclude_unset=True) == Settings().model_dump(exclude_none=True)


def test_a_stored_file_with_a_retired_setting_still_opens(tmp_path):
    path = tmp_path / "s.toml"
    path.write_text("version = 1\n[detector]\ncrowded_share = 0.6\nmax_tiles = 1\n")
    assert Settings.from_toml(path) == Settings(detector={"max_tiles": 1})
    with pytest.raises(UsageError, match=r"no setting 'detector\.crowded_share'"):
        Settings(detector={"crowded_share": 0.6})
