SITES = "id,num_samples,label_0,label_1,Site Type\n"
SITES += "".join(f"site-{n},{n},{n},{n % 2},type-{n % 3}\n" for n in range(1, 61))


def test_select_sizes_a_sample_and_shows_its_margin(run):
    options = ["select", "-", "--job", "test", "--strategy", "representative", "--dry-run"]
    options += ["--param", "error=0.2", "--param", "strata=Site Type"]
    cohort = run(*options, "--json", stdin=SITES)
    assert len(cohort["primary"]) == len(cohort["weights"]) == len(cohort["strata"]) < 30
    assert set(cohort["strata"]) == {0, 1, 2}
    assert 0.18 < cohort["margin_of_error"] <= 0.2
    shown = run(*options, stdin=SITES).lower()
    assert all(word in shown for word in ("margin of error", "weight", "stratum"))


def test_select_meets_a_quota(run):
    cohort = run(
        "select", "-", "--strategy", "class_quota", "--param", "samples=116,2", "--json", stdin=SITES
    )
    assert sorted(cohort["primary"]) == ["site-57", "site-59"]
