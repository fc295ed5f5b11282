from wakeheads.sweep.rehearsal import rehearse


def test_the_rehearsal_reaches_the_tables(tmp_path):
    """The demo hides its errors, so a broken one would only make first runs slower."""
    assert "v3" in rehearse(tmp_path)
