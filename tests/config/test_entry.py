import pytest

from siltmq._config.entry import SettingError, option_entry
from siltmq._config.loading import load_settings


@pytest.mark.parametrize("key", ["auth.admin.password:hunter2", "auth.admin.password hunter2"])
def test_a_password_that_an_options_missing_equals_sign_puts_in_its_key_is_not_quoted(key):
    with pytest.raises(SettingError, match="--set") as caught:
        load_settings([option_entry(key, "", "--set")], environment={})
    assert "hunter2" not in str(caught.value)
