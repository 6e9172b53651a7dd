import pytest

from metaid.chem.adduct import parse_adduct

SPELLINGS = {
    "[M+H]+": ["M+H", "[M+H]", "M+H+", "[M+H]1+", "[M + H]+", "(M+H)+", "[m+h]+"],
    "[M-H]-": ["M-H", "[M-H]1-", "[M\N{MINUS SIGN}H]\N{MINUS SIGN}"],
    "[M+HCOO]-": ["[M+FA-H]-", "[M-H+FA]-", "[M+HCOOH-H]-", "[M+HCO2]-", "[M+FA]-", "M+FA-H"],
    "[M+CH3COO]-": ["[M+Hac-H]-", "[M+OAc]-", "[M+CH3COOH-H]-"],
    "[M+H-H2O]+": ["[M-H2O+H]+", "[M-OH]+", "[M+H-H20]+"],
    "[M+2H]2+": ["[M+2H]++", "[M+H+H]2+", "[M+2H]"],
    "[M]+": ["[M]+*", "M+", "[Cat]+"],
    "[M+Na-2H]-": ["M-2H+Na"],
    "[M+H+CH3CN]+": ["[M+ACN+H]+"],
    "[2M+H]+": ["2M+H"],
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings_are_equal_and_have_one_name(name):
    assert {parse_adduct(text) for text in SPELLINGS[name]} == {parse_adduct(name)}
    assert parse_adduct(name).name == name


@pytest.mark.parametrize(
    ("name", "mz"),
    [("[M+H]+", 101.007276), ("[M+HCOO]-", 144.998203), ("[2M+Na]+", 222.989221), ("[M-2H]2-", 48.992724)],
)
def test_masses(name, mz):
    assert parse_adduct(name).ion_mz(100) == pytest.approx(mz, abs=2e-6)
    assert parse_adduct(name).molecule_mass(mz) == pytest.approx(100, abs=4e-6)


@pytest.mark.parametrize("text", ["", "M", "[M+?]+", "[M + ?]+", "[M+matrix]+", "[M+H2O]", "caffeine"])
def test_unknown_adducts_are_refused(text):
    with pytest.raises(ValueError):
        parse_adduct(text)
